#include "draft/restore.h"

#include "base/clock.h"
#include "draft/metadata_file.h"
#include "draft/mirror.h"
#include "draft/roles.h"
#include "draft/selection.h"
#include "expr/leaves.h"

static const char *const suffixes[] = {DATA_SUFFIX, SPEC_SUFFIX};

struct restoring {
    struct change *change;
    const struct draft *draft;
    struct typed_ties *typed;
    struct selection selection;
    struct map rewritten; /* the paths that get the source's faces, whether they differ or not */
    struct map linked;    /* the paths that have got a symlink for a typed tie */
    struct map reported;
    struct restoration *done;
};

void restoration_free(struct restoration *done)
{
    free(done->restored.items);
    free(done->dropped.items);
}

/* Reports a name once, however many of its files change. */
static bool report(struct restoring *restoring, const char *name, const char *from)
{
    const struct source *source = restoring->draft->source;
    const struct tensor *tensor = source_find(source, name);
    uint32_t earlier;
    if (!map_add(&restoring->reported, name, 0, &earlier))
        return false;
    if (earlier != NOT_FOUND)
        return true;
    bool comes_back = tensor
                          ? restoring->selection.chosen[source_position(source, tensor)]
                          : tie_target(source, name) ||
                                str_eq(name + component_prefix_length(source, name), METADATA_KEY);
    if (comes_back)
        return VEC_PUSH(&restoring->done->restored, (struct restored_name){name, from});
    return VEC_PUSH(&restoring->done->dropped, name);
}

static bool is_cleared(const struct node *data, void *selection)
{
    const struct named_files *files = selection_of_node(selection, data);
    return files && files->cleared;
}

/* This must pass before a file is replaced or removed. */
static bool check_leaving(struct restoring *restoring, const struct node *node)
{
    if (!node_is(node, FACE_FILE) || node_role(restoring->draft, node) != ROLE_SPEC)
        return true;
    return ties_check_unshared(restoring->draft, node, is_cleared, &restoring->selection);
}

static bool rewrite(struct restoring *restoring, const char *path, const struct face *face,
                    const char *name, const char *from)
{
    if (!map_add(&restoring->rewritten, path, 0, NULL))
        return false;
    const struct node *node = draft_find(restoring->draft, path);
    if (node && face_equal(&node->face, face) && map_get(&restoring->linked, path) == NOT_FOUND)
        return true;
    if (!check_leaving(restoring, node))
        return false;
    change_set(restoring->change, path, face);
    return report(restoring, name, from);
}

/* Going back must never cost another tensor or tie its files. */
static bool check_name_is_free(const struct restoring *restoring, const char *name, const char *now)
{
    const struct named_files *there = selection_find(&restoring->selection, name);
    if (!there || !there->data || there->cleared)
        return draft_check_room(restoring->draft, name);
    if (!now)
        return FAIL(EEXIST, "another tensor is called \"%s\" now; discard both, or rename that one",
                    name);
    return FAIL(EEXIST,
                "%s was renamed from \"%s\", a name that another file has now; discard both, or "
                "rename that file first",
                now, name);
}

static const struct named_files *holder_of(const struct restoring *restoring, uint32_t tensor)
{
    uint32_t position = restoring->selection.holders[tensor];
    return position == NOT_FOUND ? NULL : &restoring->selection.names.items[position];
}

static bool restore_tensor(struct restoring *restoring, const struct tensor *tensor)
{
    const struct draft *draft = restoring->draft;
    const struct named_files *holder = holder_of(restoring, source_position(draft->source, tensor));
    const char *from = holder && !str_eq(holder->name, tensor->name) ? holder->name : NULL;
    if (!check_name_is_free(restoring, tensor->name, from))
        return false;
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        struct face face = mirror_face(draft->source, tensor, i ? NATURE_SPEC : NATURE_TENSOR);
        const char *path =
            usual_path(tensor->name, draft_naming(draft), suffixes[i], &restoring->change->arena);
        if (!path || !rewrite(restoring, path, &face, tensor->name, from))
            return false;
    }
    return true;
}

/* Where a file of one of the source's tensors will be afterwards. */
static const char *path_afterwards(const struct restoring *restoring, uint32_t tensor,
                                   const char *suffix)
{
    const struct draft *draft = restoring->draft;
    struct arena *arena = &restoring->change->arena;
    const struct named_files *holder = holder_of(restoring, tensor);
    if (!holder || restoring->selection.chosen[tensor])
        return usual_path(draft->source->model.tensors.items[tensor].name, draft_naming(draft),
                          suffix, arena);
    const char *path = node_path(holder->data, arena);
    return path ? sibling_path(path, suffix, arena) : NULL;
}

static bool restore_tie(struct restoring *restoring, const char *key)
{
    const struct draft *draft = restoring->draft;
    uint32_t tensor = source_position(draft->source, tie_target(draft->source, key));
    if (!check_name_is_free(restoring, key, NULL))
        return false;
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        CLEANUP(face_release) struct face face = NO_FACE;
        const char *path =
            usual_path(key, draft_naming(draft), suffixes[i], &restoring->change->arena);
        const char *target = path_afterwards(restoring, tensor, suffixes[i]);
        if (!path || !target || !mirror_tie_face(&face, draft->source, key, path, target))
            return false;
        if (!rewrite(restoring, path, &face, key, NULL))
            return false;
    }
    return true;
}

static bool is_chosen(const struct restoring *restoring, uint32_t tensor)
{
    return tensor != NO_ORIGIN && restoring->selection.chosen[tensor];
}

static bool is_removed(const struct restoring *restoring, const struct named_files *files,
                       const struct node *node)
{
    bool is_spec = node_role(restoring->draft, node) == ROLE_SPEC && node->face.kind == FACE_FILE;
    uint32_t origin = node->face.origin;
    /* A NAME.json that was moved by itself goes back with its tensor, unless another uses it. */
    if (!files->cleared)
        return is_spec && !files->data && is_chosen(restoring, origin);
    bool is_of_another = is_spec && face_is_untouched_spec(&node->face) && origin != NO_ORIGIN &&
                         !is_chosen(restoring, origin);
    /* One that has no tensor beside it is all that the name can mean. */
    return !is_of_another || (files->matched && !files->data);
}

static bool remove_file(struct restoring *restoring, const struct named_files *files,
                        const struct node *node, const char *path)
{
    if (!check_leaving(restoring, node))
        return false;
    change_remove(restoring->change, path);
    const struct source *source = restoring->draft->source;
    uint32_t tensor = files->data ? files->identity : node->face.origin;
    if (node->face.kind == FACE_FILE && is_chosen(restoring, tensor))
        return report(restoring, source->model.tensors.items[tensor].name, NULL);
    return report(restoring, files->name, NULL);
}

/* A symlink that stays goes along with the tensor that it was made for. */
static bool follow_restored(struct restoring *restoring, const struct node *link, const char *path)
{
    const struct draft *draft = restoring->draft;
    const struct node *target = tree_link_target(&draft->tree, link);
    uint32_t tensor = link->face.origin;
    if (tensor == NO_ORIGIN && node_is(target, FACE_FILE) &&
        node_role(draft, target) == node_role(draft, link)) {
        const struct named_files *files = selection_of_node(&restoring->selection, target);
        tensor = files ? files->identity : NO_ORIGIN;
    }
    if (!is_chosen(restoring, tensor))
        return true;
    const char *home = path_afterwards(restoring, tensor, strrchr(path, '.'));
    if (!home)
        return false;
    if (!target || target != draft_find(draft, home))
        ties_point(restoring->change, &link->face, path, home);
    return true;
}

static bool tidy_name(struct restoring *restoring, const struct named_files *files)
{
    VEC_EACH (node, &files->nodes) {
        bool is_link = (*node)->face.kind == FACE_LINK;
        bool removed = is_removed(restoring, files, *node);
        if (!removed && !is_link)
            continue;
        const char *path = node_path(*node, &restoring->change->arena);
        if (!path)
            return false;
        if (map_get(&restoring->rewritten, path) != NOT_FOUND)
            continue;
        /* A typed tie has replaced this symlink, and has followed already. */
        if (!removed && map_get(&restoring->linked, path) != NOT_FOUND)
            continue;
        if (!(removed ? remove_file(restoring, files, *node, path)
                      : follow_restored(restoring, *node, path)))
            return false;
    }
    return true;
}

/* Ties that were typed for a tensor follow it home, or dangle if it goes. */
static bool link_typed_ties(struct restoring *restoring, const struct named_files *files)
{
    const struct draft *draft = restoring->draft;
    if (!files->cleared || !node_is(files->data, FACE_FILE))
        return true;
    const char *home = NULL;
    if (files->identity != NO_ORIGIN) {
        if (str_eq(files->name, draft->source->model.tensors.items[files->identity].name))
            return true;
        if (!(home = path_afterwards(restoring, files->identity, DATA_SUFFIX)))
            return false;
    }
    return ties_link_typed(restoring->change, draft, restoring->typed, files->data, home);
}

/* Puts in the ties from `*next` on that the source lists before `position`. */
static bool add_ties_before(const struct restoring *restoring, const string_list *ties,
                            const struct metadata *file, struct metadata *merged, size_t *next,
                            uint32_t position)
{
    const struct metadata *stored = &restoring->draft->source->model.metadata;
    for (; *next < ties->count && map_get(&stored->by_key, ties->items[*next]) < position;
         ++*next) {
        const char *key = ties->items[*next];
        if (!metadata_get(file, key) && !metadata_set(merged, key, metadata_get(stored, key)))
            return false;
    }
    return true;
}

static bool merge_tie_entries(struct restoring *restoring, const string_list *ties,
                              const struct metadata *file, struct metadata *merged)
{
    const struct metadata *stored = &restoring->draft->source->model.metadata;
    size_t next = 0;
    VEC_EACH (pair, &file->pairs) {
        if (!add_ties_before(restoring, ties, file, merged, &next,
                             map_get(&stored->by_key, pair->key)))
            return false;
        if (!metadata_put(merged, *pair))
            return false;
    }
    if (!add_ties_before(restoring, ties, file, merged, &next, NOT_FOUND))
        return false;
    VEC_EACH (key, ties) {
        struct pair tie = {*key, metadata_get(stored, *key)};
        if (!metadata_has(file, tie) &&
            !(metadata_put(merged, tie) && report(restoring, *key, NULL)))
            return false;
    }
    return true;
}

/* The chosen ties of one component, which lie together. The list is borrowed. */
static string_list ties_of(const struct restoring *restoring, const char *prefix)
{
    string_list ties = {0};
    VEC_EACH (key, &restoring->selection.ties)
        if (starts_with(*key, prefix) && !ties.count++)
            ties.items = key;
    return ties;
}

/* An edited `__metadata__.json` would overrule a tie that has come back, so it gets the entry. */
static bool restore_tie_entries(struct restoring *restoring, size_t component, const char *path,
                                struct face *face)
{
    struct source *source = restoring->draft->source;
    const char *prefix = component_at(source, component).prefix;
    const struct node *node = draft_find(restoring->draft, path);
    string_list ties = ties_of(restoring, prefix);
    if (!ties.count || !node || metadata_is_untouched(&node->face, source, component))
        return true;
    CLEANUP(metadata_free) struct metadata file = {0};
    CLEANUP(metadata_free) struct metadata merged = {0};
    CLEANUP(metadata_free) struct metadata own = {0};
    /* A file that cannot be read blocks the commit until it has been written again. */
    if (!metadata_file_read(&node->face, source, component, &file, &restoring->change->arena, NULL))
        return last_error()->code == EINVAL;
    if (!merge_tie_entries(restoring, &ties, &file, &merged))
        return false;
    if (metadata_equal(&merged, &file))
        return true;
    if (!component_take_entries(&own, &merged, prefix))
        return false;
    if (!metadata_equal(&own, face_metadata(face, source))) {
        AUTO_BUF struct buf text = {0};
        buf_metadata(&text, &own, true);
        face->bytes = expr_of_text(&text);
        if (!face->bytes)
            return false;
        face->mtime = clock_now();
    }
    change_set(restoring->change, path, face);
    return true;
}

static bool restore_metadata(struct restoring *restoring, size_t component)
{
    const struct source *source = restoring->draft->source;
    const char *name = restoring->selection.metadata[component];
    const char *path =
        arena_strdup(&restoring->change->arena, metadata_path(source, component).text);
    CLEANUP(face_release) struct face face = NO_FACE;
    if (!path || !mirror_metadata_face(&face, source, component))
        return false;
    if (!name)
        return restore_tie_entries(restoring, component, path, &face);
    if (node_is(draft_find(restoring->draft, path), FACE_FOLDER))
        return FAIL(EINVAL, "the folder %s is in the way; rename it", path);
    return rewrite(restoring, path, &face, name, NULL);
}

static bool restore_selected(struct restoring *restoring)
{
    const struct source *source = restoring->draft->source;
    const struct selection *selection = &restoring->selection;
    /* These come first, so that a name that is restored as well gets the last word. */
    VEC_EACH (files, &selection->names)
        if (!selection_has_metadata_of(selection, files->name) &&
            !link_typed_ties(restoring, files))
            return false;
    VEC_EACH (effect, &restoring->change->effects)
        if (!map_add(&restoring->linked, effect->path, 0, NULL))
            return false;
    VEC_EACH (tensor, &source->model.tensors)
        if (selection->chosen[source_position(source, tensor)] &&
            !restore_tensor(restoring, tensor))
            return false;
    VEC_EACH (key, &selection->ties)
        if (!restore_tie(restoring, *key))
            return false;
    VEC_EACH (files, &selection->names)
        if (!tidy_name(restoring, files))
            return false;
    for (size_t i = 0; i < component_count(source); i++)
        if (!restore_metadata(restoring, i))
            return false;
    return change_ok(restoring->change);
}

bool restore_matching(struct change *change, const struct draft *draft, struct typed_ties *typed,
                      struct globs *globs, struct restoration *done)
{
    struct restoring restoring = {change, draft, typed, .done = done};
    bool ok = selection_make(&restoring.selection, draft, globs, &change->arena) &&
              restore_selected(&restoring);
    selection_free(&restoring.selection);
    map_free(&restoring.rewritten);
    map_free(&restoring.linked);
    map_free(&restoring.reported);
    return ok;
}
