/* The half of the filesystem that deals with open files. */
#include "model/files.h"
#include "vfs/ids.h"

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

struct handle *vfs_open(struct vfs *vfs, vfs_id id, int flags, uint64_t *size)
{
    struct handle *handle = mem_zeroed(1, sizeof *handle);
    if (!handle)
        return NULL;
    handle->node = node_of(vfs, id);
    handle->writing = (flags & O_ACCMODE) != O_RDONLY || flags & O_TRUNC;
    if (!files_open(vfs->ws, handle->node, handle->writing)) {
        free(handle);
        return NULL;
    }
    track(vfs, handle);
    workspace_lock_shared(vfs->ws);
    *size = handle->node->content->size;
    workspace_unlock(vfs->ws);
    if (!(flags & O_TRUNC) || files_truncate(vfs->ws, handle->node, 0))
        return handle;
    struct error cause = *last_error();
    vfs_release(vfs, handle);
    *last_error() = cause;
    return NULL;
}

void vfs_release(struct vfs *vfs, struct handle *handle)
{
    untrack(vfs, handle);
    files_close(vfs->ws, handle->node, handle->writing);
    free(handle);
}

void vfs_release_closed(struct vfs *vfs)
{
    for (struct handle *handle = vfs->handles, *next; handle; handle = next) {
        next = handle->next;
        if (handle->flushed || !handle->writing)
            vfs_release(vfs, handle);
    }
}

void vfs_forget_handles(struct vfs *vfs)
{
    for (struct handle *handle; (handle = vfs->handles); free(handle))
        vfs->handles = handle->next;
}

static bool read_content(struct content *content, uint64_t offset, struct read_sink *sink)
{
    struct span span;
    if (!sink->size)
        return true;
    if (!content_span(content, offset, sink->size, &span))
        return false;
    sink->taken = span.size == sink->size && span.file.fd >= 0 &&
                  sink->take_range(sink, span.file, span.offset, sink->size);
    if (sink->taken)
        return !span.shard || shard_check_intact(span.shard);
    return (sink->bytes = mem_alloc(sink->size)) &&
           content_read(content, sink->bytes, sink->size, offset);
}

bool vfs_read(struct vfs *vfs, struct handle *handle, uint64_t offset, size_t size,
              struct read_sink *sink)
{
    workspace_lock_shared(vfs->ws);
    struct content *content = handle->node->content;
    sink->size = bytes_within(content->size, offset, size);
    bool ok = read_content(content, offset, sink);
    workspace_unlock(vfs->ws);
    return ok;
}

bool vfs_write(struct vfs *vfs, struct handle *handle, const void *data, size_t size,
               uint64_t offset, bool from_mapping)
{
    /* A mapping's pages can arrive after the last close. */
    if (!from_mapping)
        handle->flushed = false;
    return files_write(vfs->ws, handle->node, data, size, offset);
}

bool vfs_allocate(struct vfs *vfs, struct handle *handle, uint64_t offset, uint64_t size,
                  bool keep_size)
{
    return files_allocate(vfs->ws, handle->node, offset, size, keep_size);
}

bool vfs_flush(struct vfs *vfs, struct handle *handle)
{
    handle->flushed = true;
    return !handle->writing || files_flush(vfs->ws, handle->node);
}
