#include "commit/plain.h"

#include <unistd.h>

#include "base/report.h"
#include "base/sys.h"
#include "draft/mirror.h"
#include "expr/copy.h"
#include "expr/leaves.h"
#include "format/gguf/key_types.h"

/* A folder has no shards to leave their own keys in, so they merge, as into a one-file output. */
static struct expr *merged_metadata(const struct source *source)
{
    CLEANUP(metadata_free) struct metadata merged = {0};
    VEC_EACH (shard, &source->shards) {
        VEC_EACH (pair, &shard->metadata.pairs) {
            const char *earlier = metadata_get(&merged, pair->key);
            if (!earlier && !metadata_put(&merged, *pair))
                return NULL;
            if (earlier && !str_eq(earlier, pair->value))
                notice("the shards disagree on the metadata key \"%.200s\"; the value in %s is "
                       "left out",
                       pair->key, shard->name);
        }
    }
    VEC_EACH (tie, &source->index_ties.pairs)
        if (!metadata_put(&merged, *tie))
            return NULL;
    if (merged.pairs.count == source->index_ties.pairs.count && merged.pairs.count &&
        !metadata_set(&merged, "format", "pt"))
        return NULL;
    AUTO_BUF struct buf text = {0};
    buf_metadata(&text, &merged, true);
    return expr_of_text(&text);
}

/* `pack` has no source to take a key's type from, so the file names those that it would not find.
 */
static struct expr *typed_metadata(const struct source *source)
{
    CLEANUP(metadata_free) struct metadata typed = {0};
    VEC_EACH (stored, &source->model.metadata.pairs) {
        struct pair pair = *stored;
        pair.names_type = gguf_must_name_type(&pair, NULL);
        if (!metadata_put(&typed, pair))
            return NULL;
    }
    AUTO_BUF struct buf text = {0};
    buf_metadata(&text, &typed, true);
    return expr_of_text(&text);
}

static struct expr *bytes_of(const struct face *face, struct source *source)
{
    if (face->nature == NATURE_METADATA && source_is_gguf(source))
        return typed_metadata(source);
    return face->nature == NATURE_METADATA && source->index ? merged_metadata(source)
                                                            : face_expr(face, source);
}

static bool unpack_file(const struct draft *draft, const struct node *node, const char *path,
                        struct access access)
{
    AUTO_CLOSE struct file out = NO_FILE;
    AUTO_EXPR struct expr *bytes = bytes_of(&node->face, draft->source);
    if (!bytes || !access_create_file(access, &out, path))
        return false;
    if (!file_presize(out, expr_size(bytes)) || !expr_copy(bytes, 0, expr_size(bytes), out, 0))
        return false;
    /* NFS and FUSE filesystems report a failed write at the close. */
    int fd = out.fd;
    out.fd = -1;
    return close(fd) == 0 || FAIL_ERRNO("cannot write %s", path);
}

static bool unpack_node(const struct draft *draft, const struct node *node, const char *folder,
                        struct access access)
{
    AUTO_ARENA struct arena arena = {0};
    char path[PATH_MAX];
    const char *relative = node_path(node, &arena);
    if (!relative || !path_join(path, folder, relative))
        return false;
    if (node->face.kind == FACE_FILE)
        return unpack_file(draft, node, path, access);
    if (node->face.kind == FACE_FOLDER)
        return access_make_folder(access, path);
    /* Without symlinks a tie is still in the metadata. rclone refuses them with EIO. */
    return sys_symlink(node->face.detail->target, path) == 0 || errno == EPERM ||
           errno == ENOTSUP || errno == ENOSYS || errno == EIO ||
           FAIL_ERRNO("cannot create %s", path);
}

static bool note_unknown_dtypes(const struct source *source, const char *folder,
                                struct access access)
{
    AUTO_MAP struct map seen = {0};
    AUTO_BUF struct buf text = {0};
    VEC_EACH (tensor, &source->model.tensors) {
        const struct dtype *dtype = tensor->spec.dtype;
        if (dtype->id != DTYPE_UNKNOWN || map_get(&seen, dtype->name) != NOT_FOUND)
            continue;
        if (!map_add(&seen, dtype->name, 0, NULL))
            return false;
        buf_json_stored(&text, dtype->name);
        buf_char(&text, '\n');
    }
    if (!seen.count)
        return true;
    char path[PATH_MAX];
    AUTO_CLOSE struct file out = NO_FILE;
    if (!buf_ok(&text) || !path_join(path, folder, UNKNOWN_DTYPES))
        return false;
    return access_create_file(access, &out, path) && file_write(out, text.data, text.length, 0);
}

static bool unpack_all(const struct draft *draft, const char *folder, struct access access)
{
    char path[PATH_MAX];
    AUTO_CLOSE struct file mark = NO_FILE;
    uint64_t bytes = 0;
    VEC_EACH (tensor, &draft->source->model.tensors)
        bytes += tensor->size;
    if (!path_join(path, folder, UNFINISHED_MARK) || !access_create_file(access, &mark, path) ||
        !io_sync_folder(folder))
        return false;
    bool ok = note_unknown_dtypes(draft->source, folder, access);
    progress_begin("unpacking", bytes);
    TREE_EACH (node, &draft->tree)
        ok = ok && unpack_node(draft, node, folder, access);
    progress_end();
    if (ok && syncfs(mark.fd) != 0)
        ok = FAIL_ERRNO("cannot sync %s", folder);
    file_close(&mark);
    return ok && io_remove(path) && io_sync_folder(folder);
}

static bool remove_from(const char *folder, const char *name)
{
    char path[PATH_MAX];
    return path_join(path, folder, name) && io_remove_tree(path);
}

static bool remove_unpacked(const struct draft *draft, const char *folder, bool with_folder)
{
    uint64_t cookie = 0;
    for (const struct node *node; (node = tree_next_child(draft->tree.root, &cookie));)
        if (!remove_from(folder, node->name))
            return false;
    if (!remove_from(folder, UNKNOWN_DTYPES) || !remove_from(folder, UNFINISHED_MARK))
        return false;
    return !with_folder || io_remove(folder);
}

static bool unpack_into(const struct draft *draft, const char *folder)
{
    CLEANUP(listing_free) struct listing listing = {0};
    bool is_new = !path_exists(folder);
    struct access access;
    if (!source_access(draft->source, &access))
        return false;
    if (!access_make_folder(access, folder) || !io_list(folder, &listing))
        return false;
    if (listing.names.count)
        return FAIL(ENOTEMPTY, "%s is not empty; unpack into a new folder", folder);
    if (unpack_all(draft, folder, access))
        return true;
    struct error cause = *last_error();
    if (!remove_unpacked(draft, folder, is_new))
        notice_last_error();
    *last_error() = cause;
    return false;
}

bool plain_unpack(struct source *source, bool nested, const char *folder)
{
    CLEANUP(draft_free) struct draft draft;
    if (!draft_init(&draft, nested))
        return false;
    gate_enter(&draft.guard);
    bool unpacked = mirror_source(&draft, source, MIRROR_AFRESH) && unpack_into(&draft, folder);
    gate_leave(&draft.guard);
    return unpacked;
}
