#include "model/mirror.h"

#include "base/clock.h"
#include "model/nodes.h"

enum { FILE_MODE = 0644, FOLDER_MODE = 0755, LINK_MODE = 0777 };
/* A few bytes of header make a node of hundreds, so these keep a mount under 1 GB. */
enum { TIES_MAX_KEYS = 100000, TREE_MAX_FOLDERS = 500000 };

enum { LOOK_AHEAD = 4 };

struct mirror {
    struct workspace *ws;
    const struct source *old;
    enum mirror_mode mode;
    bool was_empty;
    struct buf path;
};

const struct tensor *tie_target(const struct source *source, const char *key)
{
    if (source->metadata.pairs.count > TIES_MAX_KEYS)
        return NULL;
    /* "format": "pt" is never a tie, even in a model with a tensor called pt. */
    if (str_eq(key, "format") || str_eq(key, METADATA_KEY) || name_needs_stand_in(key))
        return NULL;
    const char *value = metadata_get(&source->metadata, key);
    return value && !source_find(source, key) ? source_find(source, value) : NULL;
}

static int64_t mtime_of(const struct source *source, const struct tensor *tensor)
{
    const struct stat *status = &source->index_status;
    if (tensor || (!source->index && source->shards.count))
        status = &source->shards.items[tensor ? tensor->shard : 0].status;
    return time_from_spec(status->st_mtim);
}

static void remove_subtree(struct workspace *ws, struct node *node)
{
    uint64_t cookie = 0;
    for (struct node *child; node->kind == NODE_FOLDER && (child = tree_next_child(node, &cookie));)
        remove_subtree(ws, child);
    workspace_remove_node(ws, node);
}

struct node *mirror_parent(struct workspace *ws, char *path, char **leaf)
{
    struct node *folder = ws->tree.root;
    for (char *slash; folder && (slash = strchr(path, '/')); path = slash + 1) {
        *slash = '\0';
        struct node *child = tree_child(&ws->tree, folder, path);
        if (child && child->kind != NODE_FOLDER) {
            workspace_remove_node(ws, child);
            child = NULL;
        }
        if (!child && (child = tree_add(&ws->tree, folder, path, NODE_FOLDER, NULL))) {
            child->mode = FOLDER_MODE;
            child->mtime = mtime_of(ws->source, NULL);
        }
        *slash = '/';
        folder = child;
    }
    *leaf = path;
    return folder;
}

/* Leaves the name's path, without an ending, in `mirror->path`, and returns its folder. */
static struct node *start_path(struct mirror *mirror, const char *name, size_t *leaf)
{
    char *last;
    buf_truncate(&mirror->path, 0);
    buf_tensor_path(&mirror->path, name, mirror->ws->options.tree);
    struct node *folder =
        buf_ok(&mirror->path) ? mirror_parent(mirror->ws, mirror->path.data, &last) : NULL;
    *leaf = folder ? (size_t)(last - mirror->path.data) : 0;
    return folder;
}

static bool has_same_bytes(const struct mirror *mirror, const struct node *node,
                           enum node_birth birth, const struct tensor *tensor)
{
    if (node->kind != NODE_FILE)
        return false;
    if (birth == BORN_DATA && mirror->mode == MIRROR_AFTER_COMMIT)
        return true;
    if (node->birth != birth || node_is_edited(node))
        return false;
    if (birth == BORN_METADATA)
        return metadata_equal(&mirror->old->metadata, &mirror->ws->source->metadata);
    return node->origin != NOT_FOUND && spec_equal(node->spec, &tensor->spec) &&
           str_eq(mirror->old->tensors.items[node->origin].name, tensor->name);
}

static bool put_file(struct mirror *mirror, struct node *folder, const char *name,
                     enum node_birth birth, const struct tensor *tensor)
{
    struct workspace *ws = mirror->ws;
    struct node *node = mirror->was_empty ? NULL : tree_child(&ws->tree, folder, name);
    if (node && !has_same_bytes(mirror, node, birth, tensor)) {
        remove_subtree(ws, node);
        node = NULL;
    }
    if (!node) {
        if (!(node = tree_add(&ws->tree, folder, name, NODE_FILE, NULL)))
            return false;
        node->mode = FILE_MODE;
        node->mtime = mtime_of(ws->source, tensor);
    }
    node->birth = (uint8_t)birth;
    node->origin = tensor ? source_position(ws->source, tensor) : NOT_FOUND;
    node->spec = tensor ? &tensor->spec : NULL;
    node->marked = true;
    return !node->content || node_replace_content(ws, node, NULL);
}

static bool set_suffix(struct buf *path, size_t stem, const char *suffix)
{
    buf_truncate(path, stem);
    buf_str(path, suffix);
    return buf_ok(path);
}

static bool put_tensor(struct mirror *mirror, const struct tensor *tensor)
{
    size_t leaf;
    struct node *folder = start_path(mirror, tensor->name, &leaf);
    struct buf *path = &mirror->path;
    size_t stem = path->length;
    return folder && set_suffix(path, stem, DATA_SUFFIX) &&
           put_file(mirror, folder, path->data + leaf, BORN_DATA, tensor) &&
           set_suffix(path, stem, SPEC_SUFFIX) &&
           put_file(mirror, folder, path->data + leaf, BORN_SPEC, tensor);
}

/* From the paths alone, since the tensor's own files may be gone. */
static void add_relative_path(struct buf *target, const char *from, const char *to)
{
    size_t common = 0;
    for (size_t i = 0; from[i] && from[i] == to[i]; i++)
        common = from[i] == '/' ? i + 1 : common;
    for (const char *at = from + common; (at = strchr(at, '/')); at++)
        buf_str(target, "../");
    buf_str(target, to + common);
}

static bool put_link(struct mirror *mirror, const char *name, const struct tensor *tensor,
                     const char *suffix)
{
    struct workspace *ws = mirror->ws;
    AUTO_BUF struct buf kept = {0};
    AUTO_BUF struct buf target = {0};
    size_t leaf;
    struct node *folder = start_path(mirror, name, &leaf);
    buf_str(&mirror->path, suffix);
    buf_tensor_path(&kept, tensor->name, ws->options.tree);
    buf_str(&kept, suffix);
    if (!folder || !buf_ok(&mirror->path) || !buf_ok(&kept))
        return false;
    add_relative_path(&target, mirror->path.data, kept.data);
    struct node *node = tree_child(&ws->tree, folder, mirror->path.data + leaf);
    if (node)
        remove_subtree(ws, node);
    if (!buf_ok(&target) ||
        !(node = tree_add(&ws->tree, folder, mirror->path.data + leaf, NODE_LINK, target.data)))
        return false;
    node->birth = BORN_TIE;
    node->mode = LINK_MODE;
    node->mtime = mtime_of(ws->source, tensor);
    node->marked = true;
    return true;
}

static bool put_tie(struct mirror *mirror, const char *name)
{
    const struct tensor *tensor = tie_target(mirror->ws->source, name);
    return !tensor || (put_link(mirror, name, tensor, DATA_SUFFIX) &&
                       put_link(mirror, name, tensor, SPEC_SUFFIX));
}

static bool put_metadata(struct mirror *mirror)
{
    AUTO_BUF struct buf text = {0};
    buf_metadata(&text, &mirror->ws->source->metadata, true);
    mirror->ws->metadata_size = text.length;
    return buf_ok(&text) &&
           put_file(mirror, mirror->ws->tree.root, METADATA_FILE, BORN_METADATA, NULL);
}

bool mirror_prune(struct workspace *ws)
{
    VEC(struct node *) folders = {0};
    bool ok = true;
    TREE_EACH (node, &ws->tree)
        ok = ok && (node->kind != NODE_FOLDER || VEC_PUSH(&folders, node));
    for (size_t i = folders.count; ok && i--;)
        if (!folders.items[i]->folder->live)
            workspace_remove_node(ws, folders.items[i]);
    free(folders.items);
    return ok;
}

/* A tensor that is parked under a scratch name keeps its dtype and shape, in case it comes back. */
static bool part_from_source(struct workspace *ws, struct node *node)
{
    bool is_tensor = node->birth == BORN_DATA;
    node->spec = is_tensor ? spec_copy(node->spec, &ws->specs) : NULL;
    node->birth = node->spec ? BORN_DATA : BORN_NEW;
    node->origin = NOT_FOUND;
    return node->spec || !is_tensor;
}

static bool remove_unmarked(struct mirror *mirror)
{
    struct workspace *ws = mirror->ws;
    bool ok = true;
    for (struct node *node = tree_next(ws->tree.root), *next; node; node = next) {
        next = tree_next(node);
        if (node->kind == NODE_FOLDER || node->marked)
            continue;
        if (mirror->mode == MIRROR_AFTER_COMMIT && node_role(ws, node) == ROLE_SCRATCH &&
            !node->evacuated)
            ok = part_from_source(ws, node) && ok;
        else
            workspace_remove_node(ws, node);
    }
    return ok;
}

static bool put_all(struct mirror *mirror)
{
    struct workspace *ws = mirror->ws;
    if (!tree_reserve(&ws->tree, 2 * ws->source->tensors.count + 1) || !put_metadata(mirror))
        return false;
    VEC_EACH (tensor, &ws->source->tensors) {
        if (source_position(ws->source, tensor) + LOOK_AHEAD < ws->source->tensors.count)
            tree_prefetch(&ws->tree, ws->tree.root, tensor[LOOK_AHEAD].name);
        if (!put_tensor(mirror, tensor))
            return false;
        size_t files = 2 * (size_t)source_position(ws->source, tensor) + 3;
        if (mirror->was_empty && ws->tree.node_count > files + TREE_MAX_FOLDERS)
            return FAIL(EINVAL, "%s would need over %d folders; leave out -o tree",
                        ws->source->path, TREE_MAX_FOLDERS);
    }
    VEC_EACH (pair, &ws->source->metadata.pairs)
        if (!put_tie(mirror, pair->key))
            return false;
    return true;
}

bool mirror_source(struct workspace *ws, struct source *source, enum mirror_mode mode)
{
    AUTO_SOURCE struct source *old = ws->source;
    struct mirror mirror = {ws, old, mode, .was_empty = !ws->tree.node_count};
    ws->source = source_ref(source);
    ws->generation++;
    if (mirror.was_empty) {
        ws->tree.root->mode = FOLDER_MODE;
        ws->tree.root->mtime = mtime_of(source, NULL);
    }
    TREE_EACH (node, &ws->tree)
        node->marked = false;
    ws->tree.pooling = !old;
    bool ok = put_all(&mirror);
    ws->tree.pooling = false;
    buf_free(&mirror.path);
    if (mirror.was_empty)
        return ok;
    /* Also after a failure: no node may go on pointing into the old source. */
    return remove_unmarked(&mirror) && ok && mirror_prune(ws);
}

bool mirror_name(struct workspace *ws, const char *name)
{
    struct mirror mirror = {ws, ws->source, MIRROR_AFRESH};
    const struct tensor *tensor = source_find(ws->source, name);
    bool ok = tensor                       ? put_tensor(&mirror, tensor)
              : str_eq(name, METADATA_KEY) ? put_metadata(&mirror)
                                           : put_tie(&mirror, name);
    buf_free(&mirror.path);
    return ok;
}

bool mirror_check_room(const struct workspace *ws, const char *name)
{
    static const char *const suffixes[] = {DATA_SUFFIX, SPEC_SUFFIX};
    AUTO_BUF struct buf path = {0};
    buf_tensor_path(&path, name, ws->options.tree);
    if (!buf_ok(&path))
        return false;
    size_t stem = path.length, leaf = 0;
    const struct node *folder = ws->tree.root;
    for (char *slash; (slash = strchr(path.data + leaf, '/'));) {
        *slash = '\0';
        if (!(folder = tree_child(&ws->tree, folder, path.data + leaf)))
            return true;
        if (folder->kind != NODE_FOLDER)
            return FAIL(EINVAL, "the file %s is where a folder for \"%s\" must go; rename it",
                        path.data, name);
        *slash = '/';
        leaf = (size_t)(slash - path.data) + 1;
    }
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        if (!set_suffix(&path, stem, suffixes[i]))
            return false;
        const struct node *node = tree_child(&ws->tree, folder, path.data + leaf);
        if (node && node->kind == NODE_FOLDER)
            return FAIL(EINVAL, "the folder %s is where a file of \"%s\" must go; rename it",
                        path.data, name);
    }
    return true;
}
