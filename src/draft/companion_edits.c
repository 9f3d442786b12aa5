#include "draft/companion_edits.h"

#include "expr/leaves.h"

static struct node *find_below(const struct draft *draft, const char *top, const char *path)
{
    struct node *folder = draft_find(draft, top);
    if (!node_is(folder, FACE_FOLDER))
        return NULL;
    return *path ? tree_find(&draft->tree, folder, path) : folder;
}

struct node *companion_node(const struct draft *draft, const char *path)
{
    return find_below(draft, COMPANIONS_FOLDER, path);
}

bool companion_is_covered(const struct draft *draft, const char *path)
{
    const struct node *cover = find_below(draft, COVERS_FOLDER, path);
    if (node_is(cover, FACE_FOLDER))
        return tree_child(&draft->tree, cover, FOLDER_COVER);
    return cover;
}

bool companion_look(struct shown *shown, const struct draft *draft, struct companions *companions,
                    const char *path)
{
    struct companion found;
    *shown = (struct shown){companion_node(draft, path)};
    if (node_is(shown->node, FACE_FILE) || companion_is_covered(draft, path))
        return true;
    if (!companion_find(companions, path, &found))
        return false;
    shown->on_disk = found.fate == FATE_CARRIED && (!shown->node || S_ISDIR(found.status.st_mode));
    if (shown->on_disk)
        shown->status = found.status;
    return true;
}

static void put(struct change *change, const char *path, struct expr *bytes, mode_t mode)
{
    struct face face = new_face(bytes ? FACE_FILE : FACE_FOLDER, mode, bytes);
    change_set(change, path, &face);
}

const char *companion_node_path(struct change *change, const char *path)
{
    return arena_printf(&change->arena, COMPANIONS_FOLDER "/%s", path);
}

void companion_put(struct change *change, const char *path, struct expr *bytes, mode_t mode)
{
    put(change, companion_node_path(change, path), bytes, mode);
}

bool companion_cover(struct change *change, const struct companions *companions, const char *path,
                     const struct shown *shown)
{
    char real[PATH_MAX];
    AUTO_BUF struct buf text = {0};
    if (!shown->on_disk)
        return true;
    bool is_folder = S_ISDIR(shown->status.st_mode);
    if (is_folder)
        buf_str(&text, "folder");
    else if (!companion_path(companions, path, real) || !companion_fingerprint(real, &text))
        return false;
    AUTO_EXPR struct expr *fingerprint = expr_of_text(&text);
    if (!fingerprint)
        return false;
    const char *cover = arena_printf(&change->arena, COVERS_FOLDER "/%s%s", path,
                                     is_folder ? "/" FOLDER_COVER : "");
    put(change, cover, fingerprint, FILE_MODE);
    return change_ok(change);
}

void companion_restore(struct change *change, const struct draft *draft, const char *path)
{
    const struct node *cover = find_below(draft, COVERS_FOLDER, path);
    if (node_is(companion_node(draft, path), FACE_FILE))
        change_remove(change, companion_node_path(change, path));
    if (!node_is(cover, FACE_FILE))
        return;
    change_remove(change, node_path(cover, &change->arena));
    /* The file comes back with its folders. */
    for (const struct node *above = cover->parent; above; above = above->parent) {
        const struct node *folder_cover = tree_child(&draft->tree, above, FOLDER_COVER);
        if (folder_cover && above->parent)
            change_remove(change, node_path(folder_cover, &change->arena));
    }
}
