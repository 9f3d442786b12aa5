/*
 * .as/model and .as/tensors.jsonl. An unchanged shard is a regular file here too, not a symlink:
 * through a symlink, a careless save would overwrite the source, and `cp -r` would copy nothing.
 */
#include "base/clock.h"
#include "base/hash.h"
#include "base/mounts.h"
#include "draft/names.h"
#include "format/tamper.h"
#include "vfs/raw.h"
#include "vfs/snapshot.h"

/* While there are problems there is no layout, so a checkpoint shows just this. */
#define CONVERTED_NAME "model.safetensors"

/* What a name in .as/model is: one of these, or with problems none. */
struct model_file {
    struct view_file file;
    enum view_kind kind;
    struct snapshot *snapshot;
    const struct laid_file *laid; /* as a commit would write it */
    const struct buf *text;       /* the index, the tensor list or the summary */
    const struct shard *shard;    /* a file that is on disk as it is */
    struct read_ahead ahead;
    struct shard companion;
    char companion_path[PATH_MAX];
    bool is_folder, holding;
};

static bool add_model_names(const struct snapshot *snapshot, struct listing *listing)
{
    const struct layout *layout = &snapshot->layout;
    const struct source *source = snapshot->plan.source;
    if (snapshot->plan.problems.count && source->is_checkpoint)
        return VEC_PUSH(&listing->names, CONVERTED_NAME);
    if (snapshot->plan.problems.count) {
        VEC_EACH (shard, &source->shards)
            if (!VEC_PUSH(&listing->names, shard->name))
                return false;
        return !source->index || VEC_PUSH(&listing->names, path_name(source->path));
    }
    VEC_EACH (file, &layout->files)
        if (layout_keeps(layout, file) && !VEC_PUSH(&listing->names, file->name))
            return false;
    return !layout->index_name || VEC_PUSH(&listing->names, layout->index_name);
}

static struct view_inode inode_named(struct vfs *vfs, const char *name, uint64_t version)
{
    struct view_inode inode =
        view_inode_for(vfs, VIEW_MODEL_FILE, hash_string(name, 0), version, S_IFREG | 0644);
    inode.name = name;
    return inode;
}

/* A path below .as/model. `folder` is NULL for .as/model itself. */
static bool path_below(PATH_OUT(path), const char *folder, const char *name)
{
    return folder ? path_join(path, folder, name) : path_copy(path, name);
}

static bool list_companions_in(struct vfs *vfs, const char *folder, struct listing *listing)
{
    char path[PATH_MAX];
    struct model_home home = workspace_home(vfs->ws);
    if (!folder)
        return list_companions(home.model, home.folder_was_named, listing);
    return path_sibling(path, home.model, folder) && list_inside_companion(path, listing);
}

/* Fails with ENOENT unless it is a file or folder that comes along from the source's folder. */
static bool locate_companion(struct vfs *vfs, const char *path, PATH_OUT(real))
{
    CLEANUP(listing_free) struct listing listing = {0};
    char folder[PATH_MAX];
    path_folder(folder, path);
    if (!list_companions_in(vfs, strchr(path, '/') ? folder : NULL, &listing))
        return false;
    VEC_EACH (listed, &listing.names)
        if (str_eq(*listed, path_name(path)))
            return path_sibling(real, workspace_home(vfs->ws).model, path);
    return FAIL_CODE(ENOENT);
}

static bool names_a_folder(struct vfs *vfs, const char *path)
{
    char real[PATH_MAX];
    return path_sibling(real, workspace_home(vfs->ws).model, path) && !mounts_lie_behind(real) &&
           path_is_folder(real);
}

static struct view_inode subfolder_named(struct vfs *vfs, const char *path)
{
    struct view_inode inode =
        view_inode_for(vfs, VIEW_MODEL_FOLDER, hash_string(path, 0), 0, S_IFDIR | 0755);
    inode.name = path;
    vfs_set_size_and_time(&inode.attributes, 0, clock_now());
    return inode;
}

bool model_view_list(struct vfs *vfs, const char *folder, uint64_t cookie, vfs_lister *add,
                     void *context)
{
    AUTO_SNAPSHOT struct snapshot *snapshot = snapshot_take(vfs, NO_TEXT);
    CLEANUP(listing_free) struct listing listing = {0};
    char path[PATH_MAX];
    if (!snapshot || !list_companions_in(vfs, folder, &listing) ||
        (!folder && !add_model_names(snapshot, &listing)))
        return false;
    for (; cookie < listing.names.count; cookie++) {
        const char *name = listing.names.items[cookie];
        if (!path_below(path, folder, name))
            return false;
        struct view_inode inode =
            names_a_folder(vfs, path) ? subfolder_named(vfs, path) : inode_named(vfs, path, 0);
        if (!add(context, name, &(struct vfs_entry){.attributes = inode.attributes}, cookie + 1))
            break;
    }
    return true;
}

static bool is_source_name(const struct source *source, const char *name)
{
    if (source->is_checkpoint)
        return str_eq(name, CONVERTED_NAME);
    VEC_EACH (shard, &source->shards)
        if (str_eq(shard->name, name))
            return true;
    return str_eq(path_name(source->path), name);
}

static bool open_companion(struct vfs *vfs, const char *path, struct model_file *file)
{
    file->shard = &file->companion;
    if (!locate_companion(vfs, path, file->companion_path))
        return false;
    file->is_folder = path_is_folder(file->companion_path);
    return file->is_folder ||
           file_open_regular(&file->companion.file, file->companion_path, &file->companion.status);
}

static bool resolve(struct vfs *vfs, const char *name, struct model_file *file)
{
    const struct layout *layout = &file->snapshot->layout;
    if (file->snapshot->plan.problems.count)
        return is_source_name(file->snapshot->plan.source, name) || open_companion(vfs, name, file);
    VEC_EACH (laid, &layout->files) {
        if (layout_keeps(layout, laid) && str_eq(laid->name, name)) {
            file->laid = laid->changed ? laid : NULL;
            file->shard = laid->changed ? NULL : laid->shard;
            return true;
        }
    }
    if (layout->index_name && str_eq(layout->index_name, name))
        return (file->text = &layout->index);
    return open_companion(vfs, name, file);
}

static struct view_inode inode_of(struct vfs *vfs, const char *name, const struct model_file *file)
{
    if (file->is_folder)
        return subfolder_named(vfs, name);
    uint64_t version = file->snapshot->generation;
    uint64_t size = file->laid ? file->laid->size : file->text ? file->text->length : 0;
    int64_t mtime = file->snapshot->time;
    /* An edit elsewhere leaves such a file, and the kernel's cache of it, as it is. */
    if (file->shard) {
        const struct stat *status = &file->shard->status;
        size = (uint64_t)status->st_size;
        mtime = time_from_spec(status->st_mtim);
        uint64_t identity[] = {status->st_dev, status->st_ino, size, (uint64_t)mtime};
        version = hash_bytes(identity, sizeof identity, 0);
    }
    struct view_inode inode = name ? inode_named(vfs, name, version)
                                   : view_inode_for(vfs, file->kind, 0, version, S_IFREG | 0644);
    vfs_set_size_and_time(&inode.attributes, size, mtime);
    return inode;
}

/* So that the file stays readable through a commit or a discard. */
static void hold_contents(struct model_file *file, bool hold)
{
    for (size_t i = 0; file->laid && hold != file->holding && i < file->laid->count; i++)
        if (hold)
            bytes_pin(file->laid->tensors[i].tensor->bytes);
        else
            bytes_unpin(file->laid->tensors[i].tensor->bytes);
    file->holding = hold;
}

static void close_file(struct view_file *base)
{
    struct model_file *file = (struct model_file *)base;
    read_ahead_free(&file->ahead);
    hold_contents(file, false);
    file_close(&file->companion.file);
    snapshot_unref(file->snapshot);
    free(file);
}

static bool read_layout(void *context, void *data, size_t size, uint64_t offset)
{
    const struct model_file *file = context;
    return layout_read(&file->snapshot->layout, file->laid, data, size, offset);
}

static bool read_laid(struct model_file *file, uint64_t offset, struct read_sink *sink)
{
    const struct layout *layout = &file->snapshot->layout;
    AUTO_HELD struct bytes *held = layout_hold_at(file->laid, offset);
    struct span span;
    if (!layout_span(layout, file->laid, offset, sink->size, &span) || !sink_offer(sink, &span))
        return false;
    if (sink->taken)
        return true;
    struct byte_reader reader = {read_layout, file, file->laid->size};
    if (span.file.fd < 0)
        return read_ahead_fill(&file->ahead, &reader, offset, sink);
    return sink_fill(sink, &reader, offset);
}

static bool read_file(struct view_file *base, uint64_t offset, struct read_sink *sink)
{
    struct model_file *file = (struct model_file *)base;
    if (file->laid)
        return read_laid(file, offset, sink);
    if (file->text)
        return (sink->bytes = mem_alloc(sink->size)) &&
               memcpy(sink->bytes, file->text->data + offset, sink->size);
    return sink_offer(sink, &(struct span){sink->size, file->shard->file, offset, file->shard}) &&
           (sink->taken || ((sink->bytes = mem_alloc(sink->size)) &&
                            shard_read(file->shard, sink->bytes, sink->size, offset)));
}

/* A file or subfolder of .as/model, or without a name the text of that kind. */
static struct model_file *find_file(struct vfs *vfs, enum view_kind kind, const char *name)
{
    struct model_file *file = mem_zeroed(1, sizeof *file);
    if (!file)
        return NULL;
    file->file = (struct view_file){read_file, close_file, vfs};
    file->companion.file = NO_FILE;
    file->kind = kind;
    enum snapshot_text text = kind == VIEW_SUMMARY ? TEXT_SUMMARY : TEXT_TENSOR_LIST;
    if ((file->snapshot = snapshot_take(vfs, name ? NO_TEXT : text)) &&
        (name ? resolve(vfs, name, file) : (file->text = &file->snapshot->texts[text]) != NULL))
        return file;
    close_file(&file->file);
    return NULL;
}

static bool hand_out_file(struct vfs *vfs, enum view_kind kind, const char *path,
                          struct vfs_entry *entry)
{
    struct model_file *file = find_file(vfs, kind, path);
    if (!file)
        return false;
    struct view_inode inode = inode_of(vfs, path, file);
    close_file(&file->file);
    return view_hand_out(vfs, &inode, entry);
}

bool model_view_lookup_list(struct vfs *vfs, enum view_kind kind, struct vfs_entry *entry)
{
    return hand_out_file(vfs, kind, NULL, entry);
}

bool model_view_lookup(struct vfs *vfs, const char *folder, const char *name,
                       struct vfs_entry *entry)
{
    char path[PATH_MAX];
    return path_below(path, folder, name) && hand_out_file(vfs, VIEW_MODEL_FILE, path, entry);
}

struct view_file *model_view_open(struct vfs *vfs, struct view_inode *inode)
{
    struct model_file *file = find_file(vfs, inode->kind, inode->name);
    if (!file)
        return NULL;
    const struct problem *problem = file->snapshot->plan.problems.items;
    file->file.inode = inode;
    if (inode_of(vfs, inode->name, file).key != inode->key) {
        (void)FAIL_CODE(ESTALE);
    } else if (!file->laid && !file->text && !file->shard) {
        error_set(EINVAL, VIEWS_FOLDER "/model cannot be opened while there are problems: %s: %s",
                  problem->path, problem->message);
    } else if (!file->shard || shard_check_intact(file->shard)) {
        file->file.whole = file->shard;
        hold_contents(file, true);
        /* Staged files that went before they were held cannot be read any more. */
        if (!file->laid || snapshot_is_current(file->snapshot, vfs->ws))
            return &file->file;
        (void)FAIL_CODE(ESTALE);
    }
    close_file(&file->file);
    return NULL;
}
