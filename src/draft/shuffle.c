#include "draft/shuffle.h"

#include "draft/roles.h"
#include "draft/ties.h"

void shuffle_free(struct shuffle *shuffle)
{
    VEC_EACH (file, &shuffle->files)
        face_release(&file->face);
    free(shuffle->files.items);
    map_free(&shuffle->by_old_path);
    arena_free(&shuffle->arena);
}

static bool add_file(struct shuffle *shuffle, const char *from, const char *to,
                     const struct face *face)
{
    if (!VEC_RESERVE(&shuffle->files, 1))
        return false;
    if (from && !map_add(&shuffle->by_old_path, from, shuffle->files.count, NULL))
        return false;
    shuffle->files.items[shuffle->files.count++] = (struct shuffled){from, to, face_copy(face)};
    return true;
}

/* Without a `face`, the file keeps its own, and need not exist. Without a `name`, it goes. */
static bool add_with_suffix(struct shuffle *shuffle, const char *path, const char *name,
                            const char *suffix, const struct face *face)
{
    const struct draft *draft = shuffle->draft;
    const char *from = sibling_path(path, suffix, &shuffle->arena);
    if (!from)
        return false;
    const struct node *node = draft_find(draft, from);
    bool exists = node && node->face.kind != FACE_FOLDER;
    if (!exists && !face)
        return true;
    if (!name)
        return add_file(shuffle, from, NULL, &NO_FACE);
    const char *to = usual_path(name, draft_naming(draft), suffix, &shuffle->arena);
    return to && add_file(shuffle, exists ? from : NULL, to, face ? face : &node->face);
}

bool shuffle_add_pair(struct shuffle *shuffle, const char *path, const char *name)
{
    return add_with_suffix(shuffle, path, name, DATA_SUFFIX, NULL) &&
           add_with_suffix(shuffle, path, name, SPEC_SUFFIX, NULL);
}

bool shuffle_add_removal(struct shuffle *shuffle, const char *path)
{
    return shuffle_add_pair(shuffle, path, NULL);
}

bool shuffle_add_stand_in(struct shuffle *shuffle, const char *path, const char *name,
                          const struct spec *spec, uint64_t size)
{
    struct face data = draft_find(shuffle->draft, path)->face;
    struct detail fields = {spec, name_needs_stand_in(name) ? name : NULL, size};
    AUTO_DETAIL struct detail *of_spec = detail_new(&fields);
    fields.note = face_detail(&data).note;
    AUTO_DETAIL struct detail *of_data = detail_new(&fields);
    if (!of_spec || !of_data)
        return false;
    struct face spec_file = new_face(FACE_FILE, FILE_MODE, NULL);
    spec_file.nature = NATURE_SPEC;
    spec_file.detail = of_spec;
    if (data.nature == NATURE_TENSOR) {
        data.detail = of_data;
        spec_file.origin = data.origin;
    }
    return add_with_suffix(shuffle, path, name, DATA_SUFFIX, &data) &&
           add_with_suffix(shuffle, path, name, SPEC_SUFFIX, &spec_file);
}

static bool is_leaving(const struct shuffle *shuffle, const char *path)
{
    return map_get(&shuffle->by_old_path, path) != NOT_FOUND;
}

static const char *path_after(const struct shuffle *shuffle, const char *path)
{
    uint32_t position = map_get(&shuffle->by_old_path, path);
    return position == NOT_FOUND ? path : shuffle->files.items[position].to;
}

/* A NAME.json that was left behind untouched says nothing, so it may be replaced. */
static bool check_free(const struct shuffle *shuffle, const char *path)
{
    const struct draft *draft = shuffle->draft;
    const struct node *there = draft_find(draft, path);
    if (!there || is_leaving(shuffle, path))
        return true;
    bool says_nothing = face_is_untouched_spec(&there->face) || there->face.kind == FACE_LINK;
    if (says_nothing && node_role(draft, there) == ROLE_SPEC)
        return true;
    return FAIL(EEXIST, "the file %s is in the way; remove or rename it", path);
}

/* Adds the effect for a symlink that will be at `path`, if it or its target moves. */
static bool follow(struct shuffle *shuffle, struct change *change, const struct node *link,
                   const char *path, bool moves)
{
    const struct node *target = tree_link_target(&shuffle->draft->tree, link);
    const char *target_path = target ? node_path(target, &shuffle->arena) : NULL;
    if (target && !target_path)
        return false;
    if (target && path_after(shuffle, target_path) && (moves || is_leaving(shuffle, target_path)))
        ties_point(change, &link->face, path, path_after(shuffle, target_path));
    else if (moves)
        change_set(change, path, &link->face);
    return change_ok(change);
}

static bool mend_staying_links(struct shuffle *shuffle, struct change *change)
{
    TREE_EACH (node, &shuffle->draft->tree) {
        if (node->face.kind != FACE_LINK)
            continue;
        const char *path = node_path(node, &shuffle->arena);
        if (!path || (!is_leaving(shuffle, path) && !follow(shuffle, change, node, path, false)))
            return false;
    }
    return true;
}

/* Removing a folder that still has files does nothing. */
static void remove_emptied_folders(const struct shuffle *shuffle, struct change *change)
{
    const struct node *previous = NULL;
    VEC_EACH (file, &shuffle->files) {
        const struct node *folder =
            file->from ? draft_find(shuffle->draft, file->from)->parent : previous;
        if (folder == previous)
            continue;
        for (previous = folder; folder->parent; folder = folder->parent)
            change_remove(change, node_path(folder, &change->arena));
    }
}

bool shuffle_effects(struct shuffle *shuffle, struct change *change)
{
    VEC_EACH (file, &shuffle->files) {
        if (file->to && !check_free(shuffle, file->to))
            return false;
        if (file->from)
            change_remove(change, file->from);
    }
    if (!mend_staying_links(shuffle, change))
        return false;
    VEC_EACH (file, &shuffle->files) {
        if (!file->to)
            continue;
        if (file->face.kind != FACE_LINK)
            change_set(change, file->to, &file->face);
        else if (!follow(shuffle, change, draft_find(shuffle->draft, file->from), file->to, true))
            return false;
    }
    remove_emptied_folders(shuffle, change);
    return change_ok(change);
}
