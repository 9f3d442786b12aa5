#include "draft/ties.h"

#include "base/hash.h"
#include "draft/metadata_file.h"
#include "draft/mirror.h"
#include "draft/roles.h"
#include "draft/slot.h"

void typed_ties_free(struct typed_ties *typed)
{
    free(typed->by_value.items);
    arena_free(&typed->arena);
    *typed = (struct typed_ties){0};
}

static int compare_values(const void *a, const void *b)
{
    return strcmp(((const struct pair *)a)->value, ((const struct pair *)b)->value);
}

/* NULL unless the component's `__metadata__.json` is a file that has been edited. */
static const struct face *edited_file(const struct draft *draft, size_t component)
{
    const struct node *file = draft_find(draft, metadata_path(draft->source, component).text);
    if (!node_is(file, FACE_FILE) || metadata_is_untouched(&file->face, draft->source, component))
        return NULL;
    return &file->face;
}

static bool add_typed(struct typed_ties *typed, const struct draft *draft, size_t component)
{
    CLEANUP(metadata_free) struct metadata metadata = {0};
    const struct face *file = edited_file(draft, component);
    if (!file)
        return true;
    /* A file that cannot be read blocks the commit until it has been written again. */
    if (!metadata_file_read(file, draft->source, component, &metadata, &typed->arena, NULL))
        return last_error()->code == EINVAL;
    VEC_EACH (pair, &metadata.pairs) {
        if (!tie_is_possible(draft->source, &metadata, pair->key) ||
            metadata_has(&draft->source->model.metadata, *pair))
            continue;
        if (!VEC_PUSH(&typed->by_value, *pair))
            return false;
    }
    return true;
}

bool ties_read_typed(struct typed_ties *typed, const struct draft *draft)
{
    uint64_t version = 0;
    for (size_t i = 0; i < component_count(draft->source); i++) {
        const struct face *file = edited_file(draft, i);
        uint64_t parts[] = {i, file ? face_version(file) : 0, draft->source_generation};
        if (file)
            version = hash_bytes(parts, sizeof parts, version);
    }
    if (version == typed->version)
        return true;
    typed_ties_free(typed);
    for (size_t i = 0; i < component_count(draft->source); i++) {
        if (!add_typed(typed, draft, i)) {
            typed_ties_free(typed);
            return false;
        }
    }
    VEC_SORT(&typed->by_value, compare_values);
    typed->version = version;
    return true;
}

static size_t first_with_value(const struct typed_ties *typed, const char *value)
{
    size_t low = 0, high = typed->by_value.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(typed->by_value.items[middle].value, value) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Whether nothing at the usual path of a typed tie has a say in it. */
static bool needs_link(const struct draft *draft, const struct pair *entry, const char *path)
{
    const struct node *there = draft_find(draft, path);
    if (!there)
        return draft_check_room(draft, entry->key);
    struct detail link = face_detail(&there->face);
    return link.key && str_eq(link.key, entry->key) && !str_eq(link.entry, entry->value);
}

/* A rename is the first effect of its change, and a folder brings other files along. */
static bool is_moved_to(struct change *change, const struct draft *draft, const char *path)
{
    const struct effect *move = change->effects.items;
    if (!change->effects.count || move->type != EFFECT_MOVE || !path_within(path, move->to))
        return false;
    const char *from = moved_path(path, move->to, move->path, &change->arena);
    change->failed |= !from;
    return from && draft_find(draft, from);
}

bool ties_link_typed(struct change *change, const struct draft *draft, struct typed_ties *typed,
                     const struct node *data, const char *new_path)
{
    if (data->face.kind != FACE_FILE || node_role(draft, data) != ROLE_DATA)
        return true;
    if (!ties_read_typed(typed, draft))
        return false;
    if (!typed->by_value.count)
        return true;
    const char *old_path = node_path(data, &change->arena);
    const char *name = old_path ? name_of_path(old_path, draft->source, &change->arena) : NULL;
    if (!name)
        return last_error()->code == EINVAL;
    bool stays_a_tensor = new_path && path_role(new_path, draft_naming(draft)) == ROLE_DATA;
    for (size_t i = first_with_value(typed, name);
         i < typed->by_value.count && str_eq(typed->by_value.items[i].value, name); i++) {
        const struct pair *entry = &typed->by_value.items[i];
        const char *path = usual_path(entry->key, draft_naming(draft), DATA_SUFFIX, &change->arena);
        if (!path)
            return false;
        if ((new_path && str_eq(path, new_path)) || is_moved_to(change, draft, path) ||
            !needs_link(draft, entry, path))
            continue;
        struct detail fields = {.target = "", .key = entry->key, .entry = entry->value};
        struct face link = {.kind = FACE_LINK,
                            .mode = LINK_MODE,
                            .mtime = data->face.mtime,
                            .origin = data->face.origin,
                            .detail = &fields};
        ties_point(change, &link, path, stays_a_tensor ? new_path : old_path);
    }
    return change_ok(change);
}

void ties_point(struct change *change, const struct face *link, const char *path,
                const char *target)
{
    AUTO_BUF struct buf text = {0};
    buf_relative_path(&text, path, target);
    change->failed |= !buf_ok(&text);
    struct detail fields = face_detail(link);
    fields.target = text.data;
    change_set_with(change, path, *link, &fields, true);
}

bool ties_add(struct change *change, const char *path, const char *target)
{
    const char *spec = sibling_path(path, SPEC_SUFFIX, &change->arena);
    const char *target_spec = sibling_path(target, SPEC_SUFFIX, &change->arena);
    struct face link = new_face(FACE_LINK, LINK_MODE, NULL);
    if (!spec || !target_spec)
        return false;
    ties_point(change, &link, path, target);
    ties_point(change, &link, spec, target_spec);
    return change_ok(change);
}

bool ties_find_paths(struct metadata *paths, const struct draft *draft, struct arena *arena)
{
    TREE_EACH (node, &draft->tree) {
        if (node->face.kind != FACE_LINK || node_role(draft, node) != ROLE_DATA)
            continue;
        const char *path = node_path(node, arena);
        const char *name = path ? name_of_path(path, draft->source, arena) : NULL;
        if (name ? !metadata_set(paths, name, path) : last_error()->code != EINVAL)
            return false;
    }
    return true;
}

struct move {
    struct change *change;
    const struct draft *draft;
    const char *from, *to;
};

static bool is_tie_between(const char *link, const char *target)
{
    const char *suffix = ends_with(link, DATA_SUFFIX) ? DATA_SUFFIX : SPEC_SUFFIX;
    return *path_name(link) != '.' && *path_name(target) != '.' && ends_with(link, suffix) &&
           ends_with(target, suffix);
}

static bool follow(const struct move *move, const struct node *link)
{
    struct arena *arena = &move->change->arena;
    const struct node *target = tree_link_target(&move->draft->tree, link);
    if (!target || target == link)
        return true;
    const char *link_path = node_path(link, arena), *target_path = node_path(target, arena);
    if (!link_path || !target_path)
        return false;
    bool is_replaced = str_eq(link_path, move->to) || str_eq(target_path, move->to);
    if (is_replaced)
        return true;
    link_path = moved_path(link_path, move->from, move->to, arena);
    target_path = moved_path(target_path, move->from, move->to, arena);
    if (!link_path || !target_path)
        return false;
    /* vim moves w.bin to w.bin~ and writes a new w.bin, and that tie must stay as it is. */
    if (!is_tie_between(link_path, target_path))
        return true;
    AUTO_BUF struct buf spelled = {0};
    bool inside = buf_spelled_path(&spelled, link_path, link->face.detail->target);
    if (!inside || !str_eq(spelled.data, target_path))
        ties_point(move->change, &link->face, link_path, target_path);
    return buf_ok(&spelled);
}

static bool lies_in(const struct node *node, const struct node *top)
{
    while (node && node != top)
        node = node->parent;
    return node;
}

bool ties_follow_move(struct change *change, const struct draft *draft, struct node *node,
                      const char *to)
{
    struct move move = {change, draft, node_path(node, &change->arena), to};
    if (!move.from)
        return false;
    AUTO_BUF struct buf path = {0};
    SUBTREE_EACH (moved, node) {
        if (moved->face.kind == FACE_LINK && !follow(&move, moved))
            return false;
        buf_truncate(&path, 0);
        buf_node_path(&path, moved);
        if (!buf_ok(&path))
            return false;
        LINKS_EACH (entry, &draft->links, path.data)
            if (!lies_in(entry->link, node) && !follow(&move, entry->link))
                return false;
    }
    return change_ok(change);
}

void ended_tie_free(struct ended_tie *ended)
{
    free(ended->path);
    detail_unref(ended->detail);
    *ended = (struct ended_tie){0};
}

bool ties_note_end(struct ended_tie *ended, const struct draft *draft, struct node *node)
{
    if (!node_is(node, FACE_LINK) || node_role(draft, node) != ROLE_DATA)
        return true;
    const struct node *data = tree_follow(&draft->tree, node);
    if (!data || node_role(draft, data) != ROLE_DATA)
        return true;
    AUTO_ARENA struct arena arena = {0};
    CLEANUP(slot_release) struct slot slot;
    struct description found;
    if (!slot_capture(&slot, draft, data, &arena) ||
        !slot_describe(&slot, draft->source, &found, &arena))
        return last_error()->code != ENOMEM;
    const char *path = node_path(node, &arena);
    ended->detail = path ? detail_new(&(struct detail){found.spec}) : NULL;
    return ended->detail && (ended->path = mem_strdup(path));
}

bool ties_hand_on_spec(struct change *change, const struct draft *draft,
                       const struct ended_tie *ended)
{
    const char *path = sibling_path(ended->path, SPEC_SUFFIX, &change->arena);
    if (!path || strlen(path_name(path)) > NAME_MAX)
        return path;
    struct node *there = draft_find(draft, path);
    const struct node *file = tree_follow(&draft->tree, there);
    /* What the user has written there wins. One that says the same already needs no copy. */
    if (file && (!face_is_untouched_spec(&file->face) ||
                 spec_equal(face_spec(&file->face, draft->source), ended->detail->spec)))
        return true;
    struct face copy = new_face(FACE_FILE, FILE_MODE, NULL);
    copy.nature = NATURE_SPEC;
    copy.detail = ended->detail;
    change_set(change, path, &copy);
    return change_ok(change);
}

static void copy_shared_spec(struct change *change, const struct draft *draft, const char *path,
                             struct node *link)
{
    const struct node *shared = tree_follow(&draft->tree, link);
    if (!shared || !face_is_untouched_spec(&shared->face))
        return;
    struct face own = shared->face;
    own.origin = NO_ORIGIN;
    change_set_with(change, path, own,
                    &(struct detail){.spec = face_spec(&shared->face, draft->source)}, false);
}

/* A copy that stayed would go out of date, and mislead the next untying. */
static void share_spec_again(struct change *change, const char *path, const struct face *tie)
{
    if (!ends_with(tie->detail->target, DATA_SUFFIX))
        return;
    const char *target = sibling_path(tie->detail->target, SPEC_SUFFIX, &change->arena);
    change->failed |= !target;
    change_set_with(change, path, *tie, &(struct detail){.target = target}, false);
}

bool ties_match_spec(struct change *change, const struct draft *draft, const char *path,
                     const struct face *face, const struct node *leaving)
{
    if (face->kind == FACE_FOLDER || path_role(path, draft_naming(draft)) != ROLE_DATA)
        return true;
    const char *spec_path = sibling_path(path, SPEC_SUFFIX, &change->arena);
    if (!spec_path)
        return false;
    struct node *spec = draft_find(draft, spec_path);
    if (!spec || spec == leaving)
        return true;
    bool is_copy = face_is_untouched_spec(&spec->face) && spec->face.origin == NO_ORIGIN;
    if (face->kind == FACE_FILE && spec->face.kind == FACE_LINK)
        copy_shared_spec(change, draft, spec_path, spec);
    else if (face->kind == FACE_LINK && is_copy)
        share_spec_again(change, spec_path, face);
    return change_ok(change);
}

struct sharing {
    const struct draft *draft;
    const struct node *spec_file;
    bool (*is_exempt)(const struct node *data, void *context);
    void *context;
};

static bool check_links_to(const struct sharing *sharing, const struct node *node, unsigned hops)
{
    const struct draft *draft = sharing->draft;
    AUTO_BUF struct buf path = {0};
    buf_node_path(&path, node);
    if (!buf_ok(&path))
        return false;
    LINKS_EACH (entry, &draft->links, path.data) {
        const struct node *data = tree_sibling(&draft->tree, entry->link, DATA_SUFFIX);
        bool is_tensor = node_is(data, FACE_FILE) && node_role(draft, entry->link) == ROLE_SPEC;
        if (is_tensor && !(sharing->is_exempt && sharing->is_exempt(data, sharing->context)))
            return FAIL(EINVAL,
                        "%s is untied, but %s is still a symlink to %s; commit first, or replace "
                        "it with `cp --remove-destination`",
                        data->name, entry->link->name, sharing->spec_file->name);
        bool leads_on = entry->link != sharing->spec_file && hops + 1 < SYMLINK_LIMIT;
        if (leads_on && !check_links_to(sharing, entry->link, hops + 1))
            return false;
    }
    return true;
}

bool ties_check_unshared(const struct draft *draft, const struct node *spec_file,
                         bool (*is_exempt)(const struct node *data, void *context), void *context)
{
    struct sharing sharing = {draft, spec_file, is_exempt, context};
    return check_links_to(&sharing, spec_file, 0);
}
