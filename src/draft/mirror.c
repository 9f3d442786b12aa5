#include "draft/mirror.h"

#include "base/clock.h"
#include "draft/metadata_file.h"
#include "draft/nodes.h"
#include "draft/roles.h"

/* A few bytes of header make a node of hundreds, so these keep a mount under 1 GB. */
enum { TIES_MAX_KEYS = 100000, TREE_MAX_FOLDERS = 500000 };

enum { LOOK_AHEAD = 4 };

bool tie_is_possible(const struct source *source, const struct metadata *metadata, const char *key)
{
    if (metadata->pairs.count > TIES_MAX_KEYS || source_is_gguf(source))
        return false;
    /* "format": "pt" is never a tie, even in a model with a tensor called pt. */
    const char *own = key + component_prefix_length(source, key);
    return *own && !str_eq(own, "format") && !str_eq(own, METADATA_KEY) &&
           !name_needs_stand_in(key);
}

const struct tensor *tie_target(const struct source *source, const char *key)
{
    if (!tie_is_possible(source, &source->model.metadata, key) || source_find(source, key))
        return NULL;
    const char *value = metadata_get(&source->model.metadata, key);
    return value ? source_find(source, value) : NULL;
}

static int64_t mtime_of(const struct source *source, const struct tensor *tensor)
{
    const struct stat *status = &source->index_status;
    if (tensor || (!source_is_listed(source) && source->shards.count))
        status = &source->shards.items[tensor ? tensor->shard : 0].status;
    return time_from_spec(status->st_mtim);
}

struct face mirror_face(const struct source *source, const struct tensor *tensor,
                        enum face_nature nature)
{
    return (struct face){.kind = FACE_FILE,
                         .nature = (uint8_t)nature,
                         .origin = tensor ? source_position(source, tensor) : NO_ORIGIN,
                         .mode = FILE_MODE,
                         .mtime = mtime_of(source, tensor)};
}

bool mirror_metadata_face(struct face *face, const struct source *source, size_t component)
{
    *face = mirror_face(source, NULL, NATURE_METADATA);
    if (!source_is_pipeline(source))
        return true;
    face->detail = detail_new(&(struct detail){.key = component_at(source, component).prefix});
    return face->detail;
}

bool mirror_tie_face(struct face *face, const struct source *source, const char *key,
                     const char *path, const char *target)
{
    const struct tensor *tensor = tie_target(source, key);
    AUTO_BUF struct buf text = {0};
    *face = mirror_face(source, tensor, NATURE_PLAIN);
    face->kind = FACE_LINK;
    face->mode = LINK_MODE;
    buf_relative_path(&text, path, target);
    if (!buf_ok(&text))
        return false;
    face->detail =
        detail_new(&(struct detail){.target = text.data, .key = key, .entry = tensor->name});
    return face->detail;
}

/* Walks over every file and symlink of a fresh mirror. */
struct walk {
    const struct draft *draft;
    bool (*visit)(void *context, char *path, const struct face *face);
    void *context;
    struct buf path, target;
};

static bool set_suffix(struct buf *path, size_t stem, const char *suffix)
{
    buf_truncate(path, stem);
    buf_str(path, suffix);
    return buf_ok(path);
}

static size_t set_stem(struct buf *path, const char *name, struct naming naming)
{
    buf_truncate(path, 0);
    buf_tensor_path(path, name, naming);
    return path->length;
}

static bool walk_tensor(struct walk *walk, const struct tensor *tensor)
{
    size_t stem = set_stem(&walk->path, tensor->name, draft_naming(walk->draft));
    struct face face = mirror_face(walk->draft->source, tensor, NATURE_TENSOR);
    if (!set_suffix(&walk->path, stem, DATA_SUFFIX) ||
        !walk->visit(walk->context, walk->path.data, &face))
        return false;
    face.nature = NATURE_SPEC;
    if (!set_suffix(&walk->path, stem, SPEC_SUFFIX))
        return false;
    return walk->visit(walk->context, walk->path.data, &face);
}

static bool walk_tie(struct walk *walk, const char *key, const char *suffix)
{
    const struct draft *draft = walk->draft;
    const struct tensor *tensor = tie_target(draft->source, key);
    if (!tensor)
        return true;
    if (!set_suffix(&walk->path, set_stem(&walk->path, key, draft_naming(draft)), suffix) ||
        !set_suffix(&walk->target, set_stem(&walk->target, tensor->name, draft_naming(draft)),
                    suffix))
        return false;
    CLEANUP(face_release) struct face face = NO_FACE;
    if (!mirror_tie_face(&face, draft->source, key, walk->path.data, walk->target.data))
        return false;
    return walk->visit(walk->context, walk->path.data, &face);
}

static bool walk_metadata(struct walk *walk, size_t component)
{
    const struct source *source = walk->draft->source;
    CLEANUP(face_release) struct face face = NO_FACE;
    if (!mirror_metadata_face(&face, source, component) ||
        !set_suffix(&walk->path, 0, metadata_path(source, component).text))
        return false;
    return walk->visit(walk->context, walk->path.data, &face);
}

static bool walk_files(struct walk *walk)
{
    const struct tree *tree = &walk->draft->tree;
    const struct source *source = walk->draft->source;
    for (size_t i = 0; i < component_count(source); i++)
        if (!walk_metadata(walk, i))
            return false;
    VEC_EACH (tensor, &source->model.tensors) {
        if (source_position(source, tensor) + LOOK_AHEAD < source->model.tensors.count)
            tree_prefetch(tree, tree->root, tensor[LOOK_AHEAD].name);
        if (!walk_tensor(walk, tensor))
            return false;
    }
    VEC_EACH (pair, &source->model.metadata.pairs)
        if (!walk_tie(walk, pair->key, DATA_SUFFIX) || !walk_tie(walk, pair->key, SPEC_SUFFIX))
            return false;
    return true;
}

static bool walk_mirror(const struct draft *draft,
                        bool (*visit)(void *context, char *path, const struct face *face),
                        void *context)
{
    struct walk walk = {draft, visit, context};
    bool ok = walk_files(&walk);
    buf_free(&walk.path);
    buf_free(&walk.target);
    return ok;
}

struct mirror {
    struct draft *draft;
    const struct source *old;
    enum mirror_mode mode;
    size_t folder_count;
    uint64_t *settled; /* a bit for the number of each node that is as the new source wants it */
    uint64_t last_old_number;
};

static void settle(struct mirror *mirror, const struct node *node)
{
    mirror->settled[node->number / 64] |= (uint64_t)1 << node->number % 64;
}

static bool is_settled(const struct mirror *mirror, const struct node *node)
{
    /* Input to a view can have the view's number, which is beyond those of all nodes. */
    if (node->number > mirror->last_old_number)
        return node->number <= mirror->draft->tree.last_number;
    return mirror->settled[node->number / 64] >> node->number % 64 & 1;
}

static struct node *make_folder(struct mirror *mirror, struct node *parent, const char *name)
{
    struct draft *draft = mirror->draft;
    struct node *folder = tree_child(&draft->tree, parent, name);
    if (node_is(folder, FACE_FOLDER))
        return folder;
    if (folder)
        node_remove_tree(draft, folder, true);
    if (!mirror->old && ++mirror->folder_count > TREE_MAX_FOLDERS)
        return FAIL_NULL(EINVAL, "%s would need over %d folders; leave out -o tree",
                         draft->source->path, TREE_MAX_FOLDERS);
    struct face face = mirror_face(draft->source, NULL, NATURE_PLAIN);
    face.kind = FACE_FOLDER;
    face.mode = FOLDER_MODE;
    return node_add(draft, parent, name, &face);
}

static bool has_same_bytes(const struct mirror *mirror, const struct face *old,
                           const struct face *face)
{
    const struct source *source = mirror->draft->source;
    if (old->kind != FACE_FILE || face->kind != FACE_FILE)
        return false;
    if (face->nature == NATURE_TENSOR && mirror->mode == MIRROR_AFTER_COMMIT)
        return true;
    if (old->nature != face->nature || old->bytes)
        return false;
    if (face->nature == NATURE_METADATA)
        return metadata_equal(face_metadata(old, mirror->old), face_metadata(face, source));
    const struct tensor *origin = face_origin(old, mirror->old);
    return origin && str_eq(origin->name, face_origin(face, source)->name) &&
           !face_true_name(old, mirror->old) == !face_true_name(face, source) &&
           spec_equal(face_spec(old, mirror->old), face_spec(face, source));
}

static bool put_file(void *context, char *path, const struct face *face)
{
    struct mirror *mirror = context;
    struct draft *draft = mirror->draft;
    struct node *folder = draft->tree.root;
    for (char *slash; (slash = strchr(path, '/')); path = slash + 1) {
        *slash = '\0';
        folder = make_folder(mirror, folder, path);
        *slash = '/';
        if (!folder)
            return false;
    }
    struct node *node = mirror->old ? tree_child(&draft->tree, folder, path) : NULL;
    if (node && !is_settled(mirror, node) && has_same_bytes(mirror, &node->face, face)) {
        struct face kept = *face;
        kept.mode = node->face.mode;
        kept.mtime = node->face.mtime;
        if (!node_set_face(draft, node, &kept))
            return false;
        settle(mirror, node);
        return true;
    }
    if (node)
        node_remove_tree(draft, node, true);
    struct face fresh = *face;
    /* rsync and make go by times, and must notice that the source's bytes are back. */
    if (mirror->old && mirror->mode == MIRROR_AFRESH)
        fresh.mtime = clock_now();
    return node_add(draft, folder, path, &fresh);
}

/* Removes the old nodes that are left below `folder`, and the folders that then hold nothing. */
static void remove_leftovers(struct mirror *mirror, struct node *folder)
{
    struct draft *draft = mirror->draft;
    uint64_t cookie = 0;
    for (struct node *node; (node = tree_next_child(folder, &cookie));) {
        bool stays;
        if (node->face.kind == FACE_FOLDER) {
            remove_leftovers(mirror, node);
            stays = node->folder->live;
        } else if (mirror->mode == MIRROR_AFTER_COMMIT && node_role(draft, node) == ROLE_SCRATCH) {
            assert(node->face.kind == FACE_LINK || node->face.bytes);
            node->face.origin = NO_ORIGIN;
            stays = true;
        } else {
            stays = is_settled(mirror, node);
        }
        if (!stays)
            node_remove_tree(draft, node, true);
    }
}

static bool make_room(const struct mirror *mirror)
{
    struct draft *draft = mirror->draft;
    size_t file_count = 2 * draft->source->model.tensors.count + 1;
    if (!tree_reserve(&draft->tree, file_count))
        return false;
    bool fills_root = !mirror->old && !draft->nested && !source_is_pipeline(draft->source);
    return !fills_root || VEC_RESERVE(&draft->tree.root->folder->children, file_count);
}

static bool mirror_locked(struct mirror *mirror)
{
    struct draft *draft = mirror->draft;
    if (!mirror->old) {
        draft->tree.root->face.mode = FOLDER_MODE;
        draft->tree.root->face.mtime = mtime_of(draft->source, NULL);
    }
    draft->tree.pooling = !mirror->old;
    bool ok = make_room(mirror) && walk_mirror(draft, put_file, mirror);
    draft->tree.pooling = false;
    /* This is done after a failure too, since no node may go on pointing into the old source. */
    if (mirror->old)
        remove_leftovers(mirror, draft->tree.root);
    return ok;
}

bool mirror_source(struct draft *draft, struct source *source, enum mirror_mode mode)
{
    assert(thread_has_gate());
    AUTO_BUF struct buf metadata = {0};
    buf_metadata(&metadata, &source->model.metadata, true);
    uint64_t last_number = draft->tree.last_number;
    AUTO_FREE uint64_t *settled = mem_zeroed((size_t)(last_number / 64 + 1), sizeof *settled);
    if (!settled || !buf_ok(&metadata))
        return false;
    /* Closing a replaced model can take seconds, so that waits until the lock is left. */
    AUTO_SOURCE struct source *old = draft->source;
    struct mirror mirror = {draft, old, mode, .settled = settled, .last_old_number = last_number};
    draft_lock(draft);
    draft->source = source_ref(source);
    draft->metadata_size = metadata.length;
    draft_count_edit(draft, REACH_WEIGHTS);
    draft->source_generation += source != old;
    bool ok = mirror_locked(&mirror);
    draft_unlock(draft);
    return ok;
}

struct difference {
    struct change *change;
    const struct draft *draft;
    struct map as_mirrored; /* the paths that need no effect */
    struct map missing_folders;
    string_list folders;
    struct arena arena;
};

/* A fresh mirror has the folders of a file, which the draft may have removed. */
static bool note_missing_folders(struct difference *difference, char *path)
{
    for (char *slash = path; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        if (draft_find(difference->draft, path) ||
            map_get(&difference->missing_folders, path) != NOT_FOUND)
            continue;
        const char *copy = arena_strdup(&difference->arena, path);
        if (!copy || !map_add(&difference->missing_folders, copy, 0, NULL) ||
            !VEC_PUSH(&difference->folders, copy))
            return false;
    }
    return true;
}

static bool compare_file(void *context, char *path, const struct face *face)
{
    struct difference *difference = context;
    const struct node *node = draft_find(difference->draft, path);
    if (!node) {
        change_remove(difference->change, path);
        return note_missing_folders(difference, path);
    }
    if (!face_equal(&node->face, face))
        return true;
    const char *copy = arena_strdup(&difference->arena, path);
    return copy && map_add(&difference->as_mirrored, copy, 0, NULL);
}

static bool add_differences(struct difference *difference)
{
    if (!walk_mirror(difference->draft, compare_file, difference))
        return false;
    for (size_t i = difference->folders.count; i--;)
        change_remove(difference->change, difference->folders.items[i]);
    TREE_EACH (node, &difference->draft->tree) {
        const char *path = node_path(node, &difference->arena);
        if (!path)
            return false;
        if (map_get(&difference->as_mirrored, path) == NOT_FOUND)
            change_set(difference->change, path, &node->face);
    }
    return change_ok(difference->change);
}

bool mirror_difference(struct change *change, const struct draft *draft)
{
    struct difference difference = {change, draft};
    bool ok = add_differences(&difference);
    map_free(&difference.as_mirrored);
    map_free(&difference.missing_folders);
    free(difference.folders.items);
    arena_free(&difference.arena);
    return ok;
}
