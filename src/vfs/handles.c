/* Open files: sends each call to a real file or to a view. */
#include "vfs/handles.h"

#include "expr/source_file.h"
#include "vfs/raw.h"
#include "vfs/takeover.h"
#include "vfs/view_import.h"
#include "vfs/views.h"
#include "workspace/files.h"
#include "workspace/readers.h"
#include "workspace/writes.h"

static bool open_view(struct vfs *vfs, struct handle *handle, struct view_inode *inode,
                      uint64_t *size)
{
    if (handle->writing)
        return takeover_ask_again(vfs, inode);
    handle->view = inode->kind == VIEW_TENSOR      ? view_open_tensor(vfs, inode)
                   : inode->kind == VIEW_GGUF_FILE ? gguf_view_open(vfs, inode)
                   : inode->kind == VIEW_REPORT    ? report_view_open(vfs, inode)
                                                   : model_view_open(vfs, inode);
    if (handle->view)
        view_ref(vfs, inode);
    *size = (uint64_t)inode->attributes.st_size;
    return handle->view;
}

static bool open_node(struct vfs *vfs, struct handle *handle, struct node *node, int flags,
                      uint64_t *size)
{
    struct workspace *ws = vfs->ws;
    if (!(handle->writing ? takeover_open_writer(vfs, node, !(flags & O_TRUNC), &handle->writer)
                          : takeover_open_reader(vfs, node)))
        return false;
    handle->node = node;
    AUTO_HELD struct expr *held = files_hold_bytes(ws, node);
    *size = expr_size(held);
    if (!handle->writing && (!held->staged || held->staged->sealed))
        handle->fixed = expr_hold(held);
    if (!(flags & O_TRUNC) || writer_truncate(ws, &handle->writer, 0))
        return true;
    struct error cause = *last_error();
    files_close_writer(ws, &handle->writer);
    *last_error() = cause;
    return false;
}

struct handle *handle_begin(struct vfs *vfs, int flags)
{
    if (!readers_enter(vfs->ws))
        return NULL;
    struct handle *handle = mem_zeroed(1, sizeof *handle);
    if (handle)
        handle->writing = (flags & O_ACCMODE) != O_RDONLY || flags & O_TRUNC;
    else
        readers_leave(vfs->ws);
    return handle;
}

struct handle *handle_finish(struct vfs *vfs, struct handle *handle, bool opened)
{
    if (opened) {
        pthread_mutex_lock(&vfs->handles_lock);
        LIST_INSERT_HEAD(&vfs->handles, handle, link);
        pthread_mutex_unlock(&vfs->handles_lock);
        return handle;
    }
    free(handle);
    readers_leave(vfs->ws);
    return NULL;
}

struct handle *vfs_open(struct vfs *vfs, vfs_id id, int flags, uint64_t *size)
{
    struct handle *handle = handle_begin(vfs, flags);
    if (!handle)
        return NULL;
    bool opened = is_view(id) ? open_view(vfs, handle, view_of(id), size)
                              : open_node(vfs, handle, node_of(vfs, id), flags, size);
    return handle_finish(vfs, handle, opened);
}

/* This cannot happen at the write itself, whose page the kernel holds locked until the reply. */
static void uncache_failed_write(struct vfs *vfs, struct handle *handle,
                                 struct vfs_changes *changes)
{
    if (atomic_exchange(&handle->write_failed, false) && !changes->ids[0])
        changes->ids[0] = vfs_id_of(vfs, handle->node);
}

static void free_handle(struct vfs *vfs, struct handle *handle)
{
    pthread_mutex_lock(&vfs->handles_lock);
    LIST_REMOVE(handle, link);
    pthread_mutex_unlock(&vfs->handles_lock);
    read_ahead_free(&handle->ahead);
    expr_release(handle->fixed);
    if (handle->view) {
        struct view_inode *inode = handle->view->inode;
        handle->view->close(handle->view);
        view_unref(vfs, inode, 1);
    }
    free(handle);
    readers_leave(vfs->ws);
}

static void release_writer(struct vfs *vfs, struct handle *handle, struct vfs_changes *changes)
{
    /* A mapping's pages can arrive after the last close. A failure shows in `stfs status`. */
    if (handle->written_since_import)
        (void)!import_written(vfs, handle->node, &handle->writer.process, changes);
    workspace_enter_gate(vfs->ws);
    import_tidy(vfs, handle->node, 1);
    workspace_leave_gate(vfs->ws);
    uncache_failed_write(vfs, handle, changes);
    files_close_writer(vfs->ws, &handle->writer);
}

void vfs_release(struct vfs *vfs, struct handle *handle, struct vfs_changes *changes)
{
    if (handle->writing)
        release_writer(vfs, handle, changes);
    else if (!handle->view)
        files_close(vfs->ws, handle->node);
    free_handle(vfs, handle);
}

void vfs_release_closed(struct vfs *vfs)
{
    for (struct handle *handle = LIST_FIRST(&vfs->handles), *next; handle; handle = next) {
        next = LIST_NEXT(handle, link);
        if (handle->flushed || !handle->writing)
            vfs_release(vfs, handle, &(struct vfs_changes){0});
    }
}

void vfs_forget_handles(struct vfs *vfs)
{
    for (struct handle *handle = LIST_FIRST(&vfs->handles), *next; handle; handle = next) {
        next = LIST_NEXT(handle, link);
        free_handle(vfs, handle);
    }
}

int vfs_whole_file(const struct handle *handle)
{
    return handle->view && handle->view->whole ? handle->view->whole->file.fd : -1;
}

bool vfs_wants_page_cache(struct vfs *vfs, struct handle *handle, uint64_t size)
{
    if (handle->view && handle->view->is_for_loaders)
        return true;
    return habits_begin(&vfs->habits, &handle->reading, size);
}

/* `span` is where the read starts. Only bytes that never change can be computed ahead. */
static bool serve(struct read_sink *sink, const struct span *span, const struct byte_reader *reader,
                  uint64_t offset, struct read_ahead *ahead)
{
    if (span->file.fd < 0)
        return ahead ? read_ahead_fill(ahead, reader, offset, sink)
                     : sink_fill(sink, reader, offset);
    const struct source_file *source = expr_as_source_file(span->origin);
    if (source && source->is_on_fuse)
        return sink_fill(sink, reader, offset);
    sink->taken =
        span->size == sink->size && sink->take_range(sink, span->file, span->offset, sink->size);
    return sink->taken ? span_check(span) : sink_fill(sink, reader, offset);
}

static bool read_bytes(struct handle *handle, struct expr *held, uint64_t offset,
                       struct read_sink *sink)
{
    struct span span;
    struct byte_reader reader = expr_reader(held);
    sink_free(sink);
    return expr_locate(held, offset, sink->size, &span) &&
           serve(sink, &span, &reader, offset, held == handle->fixed ? &handle->ahead : NULL);
}

static bool read_view(struct handle *handle, uint64_t offset, struct read_sink *sink)
{
    const struct view_file *view = handle->view;
    AUTO_HELD struct expr *held = NULL;
    struct span span;
    if (!view->locate)
        return sink_fill(sink, &view->reader, offset);
    return view->locate(view, offset, sink->size, &span, &held) &&
           serve(sink, &span, &view->reader, offset, &handle->ahead);
}

bool vfs_read(struct vfs *vfs, struct handle *handle, uint64_t offset, size_t size,
              struct read_sink *sink)
{
    habits_note_read(&handle->reading, size);
    if (handle->view) {
        sink->size = bytes_within(handle->view->reader.size, offset, size);
        return !sink->size || read_view(handle, offset, sink);
    }
    AUTO_HELD struct expr *held = files_hold_bytes(vfs->ws, handle->node);
    for (;;) {
        uint64_t version = expr_version(held);
        sink->size = bytes_within(expr_size(held), offset, size);
        if (!sink->size || read_bytes(handle, held, offset, sink))
            return true;
        /* A writer may have shortened the file meanwhile. */
        if (sink->taken || expr_version(held) == version)
            return false;
    }
}

bool vfs_write(struct vfs *vfs, struct handle *handle, const void *data, size_t size,
               uint64_t offset, unsigned how)
{
    /* A mapping's pages can arrive after the last close. */
    if (!(how & VFS_FROM_MAPPING))
        handle->flushed = false;
    handle->written_since_import = true;
    if (!writer_write(vfs->ws, &handle->writer, data, size, offset)) {
        handle->write_failed = true;
        if (how & VFS_FROM_MAPPING)
            writer_flag(vfs->ws, &handle->writer);
        return false;
    }
    return !(how & VFS_SYNCHRONOUS) || files_sync(vfs->ws, handle->node);
}

bool vfs_copy(struct vfs *vfs, struct handle *from, uint64_t from_offset, struct handle *to,
              uint64_t to_offset, uint64_t *size)
{
    AUTO_HELD struct expr *held =
        from->view ? expr_hold(from->view->bytes) : files_hold_bytes(vfs->ws, from->node);
    if (!held || !to->writing)
        return FAIL_CODE(ENOTSUP);
    if (!bytes_within(expr_size(held), from_offset, 1)) {
        *size = 0;
        return true;
    }
    /* A reference takes more room than a block would. */
    if (min_u64(*size, expr_size(held) - from_offset) < STAGED_BLOCK)
        return FAIL_CODE(ENOTSUP);
    expr_seal(held);
    *size = bytes_within(expr_size(held), from_offset, (size_t)*size);
    to->flushed = false;
    to->written_since_import = true;
    return !*size || writer_refer(vfs->ws, &to->writer, (struct borrowed){held, from_offset, *size},
                                  to_offset);
}

bool vfs_allocate(struct vfs *vfs, struct handle *handle, uint64_t offset, uint64_t size,
                  bool keep_size)
{
    return writer_allocate(vfs->ws, &handle->writer, offset, size, keep_size);
}

bool vfs_flush(struct vfs *vfs, struct handle *handle, struct vfs_changes *changes)
{
    handle->flushed = true;
    handle->written_since_import = false;
    if (!handle->writing)
        return true;
    bool imported = import_written(vfs, handle->node, &handle->writer.process, changes);
    uncache_failed_write(vfs, handle, changes);
    struct error cause = *last_error();
    bool seems_last;
    bool flushed = files_flush(vfs->ws, &handle->writer, &seems_last);
    if (seems_last)
        janitor_call(&vfs->janitor);
    if (!imported)
        *last_error() = cause;
    return imported && flushed;
}

bool vfs_sync(struct vfs *vfs, vfs_id id, struct vfs_changes *changes)
{
    struct workspace *ws = vfs->ws;
    if (is_view(id))
        return files_sync(ws, vfs->draft->tree.root);
    return import_written(vfs, node_of(vfs, id), NULL, changes) && files_sync(ws, node_of(vfs, id));
}
