/* Open files: sends each call to a real file or to a view. */
#include "base/process.h"
#include "format/tamper.h"
#include "model/files.h"
#include "model/nodes.h"
#include "vfs/raw.h"
#include "vfs/views.h"

static void track(struct vfs *vfs, struct handle *handle)
{
    pthread_mutex_lock(&vfs->handles_lock);
    handle->next = vfs->handles;
    if (vfs->handles)
        vfs->handles->previous = handle;
    vfs->handles = handle;
    pthread_mutex_unlock(&vfs->handles_lock);
}

static void untrack(struct vfs *vfs, struct handle *handle)
{
    pthread_mutex_lock(&vfs->handles_lock);
    *(handle->previous ? &handle->previous->next : &vfs->handles) = handle->next;
    if (handle->next)
        handle->next->previous = handle->previous;
    pthread_mutex_unlock(&vfs->handles_lock);
}

static bool open_view(struct vfs *vfs, struct handle *handle, struct view_inode *inode, int flags,
                      uint64_t *size)
{
    if (handle->writing)
        return views_make_writable(vfs, inode, !(flags & O_TRUNC));
    handle->view =
        inode->kind == VIEW_TENSOR ? view_open_tensor(vfs, inode) : model_view_open(vfs, inode);
    if (handle->view)
        view_ref(vfs, inode);
    *size = (uint64_t)inode->attributes.st_size;
    return handle->view;
}

static void close_view(struct vfs *vfs, struct view_file *view)
{
    struct view_inode *inode = view->inode;
    view->close(view);
    view_unref(vfs, inode, 1);
}

static bool open_node(struct vfs *vfs, struct handle *handle, struct node *node, int flags,
                      uint64_t *size)
{
    if (!files_open(vfs->ws, node, handle->writing))
        return false;
    handle->node = node;
    workspace_lock_shared(vfs->ws);
    *size = node->content->size;
    workspace_unlock(vfs->ws);
    if (!(flags & O_TRUNC) || files_truncate(vfs->ws, node, 0))
        return true;
    struct error cause = *last_error();
    files_close(vfs->ws, node, handle->writing);
    *last_error() = cause;
    return false;
}

struct handle *vfs_open(struct vfs *vfs, vfs_id id, int flags, uint64_t *size)
{
    struct handle *handle = mem_zeroed(1, sizeof *handle);
    if (!handle)
        return NULL;
    handle->writing = (flags & O_ACCMODE) != O_RDONLY || flags & O_TRUNC;
    handle->can_map = (flags & O_ACCMODE) == O_RDWR;
    handle->opener = vfs_caller;
    if (!(is_view(id) ? open_view(vfs, handle, view_of(id), flags, size)
                      : open_node(vfs, handle, node_of(vfs, id), flags, size))) {
        free(handle);
        return NULL;
    }
    track(vfs, handle);
    return handle;
}

/* Not at the write itself, whose page the kernel holds locked until the reply. */
static void uncache_failed_write(struct vfs *vfs, struct handle *handle,
                                 struct vfs_changes *changes)
{
    if (atomic_exchange(&handle->write_failed, false) && !changes->ids[0])
        changes->ids[0] = vfs_id_of(vfs, handle->node);
}

void vfs_release(struct vfs *vfs, struct handle *handle, struct vfs_changes *changes)
{
    untrack(vfs, handle);
    if (handle->writing) {
        /* A mapping's pages can arrive after the last close. A failure shows in `stfs status`. */
        if (handle->written_since_import)
            (void)!views_import_written(vfs, handle->node, changes);
        views_tidy_written(vfs, handle->node, 1);
        uncache_failed_write(vfs, handle, changes);
    }
    if (handle->view)
        close_view(vfs, handle->view);
    else
        files_close(vfs->ws, handle->node, handle->writing);
    free(handle);
}

void vfs_release_closed(struct vfs *vfs)
{
    for (struct handle *handle = vfs->handles, *next; handle; handle = next) {
        next = handle->next;
        if (handle->flushed || !handle->writing)
            vfs_release(vfs, handle, &(struct vfs_changes){0});
    }
}

void vfs_forget_handles(struct vfs *vfs)
{
    for (struct handle *handle; (handle = vfs->handles); free(handle)) {
        vfs->handles = handle->next;
        if (handle->view)
            close_view(vfs, handle->view);
    }
}

int vfs_whole_file(const struct handle *handle)
{
    return handle->view && handle->view->whole ? handle->view->whole->file.fd : -1;
}

bool sink_offer(struct read_sink *sink, const struct span *span)
{
    sink->taken = span->size == sink->size && span->file.fd >= 0 &&
                  sink->take_range(sink, span->file, span->offset, sink->size);
    return !sink->taken || !span->shard || shard_check_intact(span->shard);
}

static bool read_content(struct content *content, uint64_t offset, struct read_sink *sink)
{
    struct span span;
    return content_span(content, offset, sink->size, &span) && sink_offer(sink, &span) &&
           (sink->taken || ((sink->bytes = mem_alloc(sink->size)) &&
                            content_read(content, sink->bytes, sink->size, offset)));
}

bool vfs_read(struct vfs *vfs, struct handle *handle, uint64_t offset, size_t size,
              struct read_sink *sink)
{
    if (handle->view) {
        sink->size = bytes_within((uint64_t)handle->view->inode->attributes.st_size, offset, size);
        return !sink->size || handle->view->read(handle->view, offset, sink);
    }
    workspace_lock_shared(vfs->ws);
    struct content *content = handle->node->content;
    sink->size = bytes_within(content->size, offset, size);
    bool ok = !sink->size || read_content(content, offset, sink);
    workspace_unlock(vfs->ws);
    return ok;
}

bool vfs_write(struct vfs *vfs, struct handle *handle, const void *data, size_t size,
               uint64_t offset, bool from_mapping)
{
    /* A mapping's pages can arrive after the last close. */
    if (!from_mapping)
        handle->flushed = false;
    handle->written = handle->written_since_import = true;
    if (files_write(vfs->ws, handle->node, data, size, offset))
        return true;
    handle->write_failed = true;
    return false;
}

bool vfs_allocate(struct vfs *vfs, struct handle *handle, uint64_t offset, uint64_t size,
                  bool keep_size)
{
    return files_allocate(vfs->ws, handle->node, offset, size, keep_size);
}

/*
 * The kernel says FLUSH at the close of every duplicate of a descriptor, and RELEASE only after the
 * last close has returned: too late for a kill that follows at once. So this asks the processes.
 * If it errs, the file is still whole as of this close, and the next write marks it as open again.
 */
static bool is_last_close(struct vfs *vfs, const struct handle *handle)
{
    AUTO_BUF struct buf path = {0};
    if (handle->can_map && !handle->written)
        return false;
    buf_printf(&path, "%s/", vfs->mountpoint);
    workspace_lock_shared(vfs->ws);
    bool edited = node_is_edited(handle->node);
    buf_node_path(&path, handle->node);
    workspace_unlock(vfs->ws);
    return edited && !path.failed && !process_may_have_open(vfs_caller, path.data) &&
           (handle->opener == vfs_caller || !process_may_have_open(handle->opener, path.data));
}

bool vfs_flush(struct vfs *vfs, struct handle *handle, struct vfs_changes *changes)
{
    handle->flushed = true;
    handle->written_since_import = false;
    if (!handle->writing)
        return true;
    bool imported = views_import_written(vfs, handle->node, changes);
    uncache_failed_write(vfs, handle, changes);
    return files_flush(vfs->ws, handle->node, is_last_close(vfs, handle)) && imported;
}

bool vfs_sync(struct vfs *vfs, vfs_id id, struct vfs_changes *changes)
{
    struct workspace *ws = vfs->ws;
    if (is_view(id))
        return files_sync(ws, ws->tree.root);
    return views_import_written(vfs, node_of(vfs, id), changes) && files_sync(ws, node_of(vfs, id));
}
