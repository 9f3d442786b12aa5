/* Reading one tensor's view. An open view keeps the bytes that the tensor had then. */

#include "draft/roles.h"
#include "vfs/view_blocks.h"
#include "vfs/view_part.h"
#include "vfs/views.h"

/* A rendering up to this size stays with its inode; a larger one is left to the page cache. */
#define KEPT_RENDERING (4 * KIB)

struct tensor_file {
    struct view_file file;
    struct capture capture;
    struct slice slice;
    struct expr *held;
    struct tensor_reader tensor;
};

static bool render(struct tensor_file *open, struct buf *rendered)
{
    const struct view_inode *inode = open->file.inode;
    if (!inode->format->render(&open->tensor, rendered) || !buf_ok(rendered))
        return false;
    if (rendered->length != (size_t)inode->attributes.st_size)
        return FAIL(EIO, "a %s view came out at the wrong size", inode->format->folder);
    return true;
}

static bool read_rendered(struct tensor_file *open, void *data, size_t size, uint64_t offset)
{
    struct view_inode *inode = open->file.inode;
    struct buf *rendered = &inode->rendered;
    pthread_mutex_lock(&inode->render_lock);
    bool ok = rendered->length || render(open, rendered);
    if (ok)
        memcpy(data, rendered->data + offset, size);
    else
        buf_free(rendered);
    pthread_mutex_unlock(&inode->render_lock);
    return ok;
}

static bool read_view(void *context, void *data, size_t size, uint64_t offset)
{
    struct tensor_file *open = context;
    const struct view_format *format = open->file.inode->format;
    return format->read ? format->read(&open->tensor, data, size, offset)
                        : read_rendered(open, data, size, offset);
}

static void close_view(struct view_file *file)
{
    struct tensor_file *open = (struct tensor_file *)file;
    struct view_inode *inode = file->inode;
    /* With no reader left, nobody holds the lock for long. */
    if (atomic_fetch_sub(&inode->readers, 1) == 1 &&
        pthread_mutex_trylock(&inode->render_lock) == 0) {
        if (inode->rendered.length > KEPT_RENDERING)
            buf_free(&inode->rendered);
        pthread_mutex_unlock(&inode->render_lock);
    }
    expr_release(open->held);
    capture_free(&open->capture);
    free(open);
}

static bool capture(struct tensor_file *open, const struct draft *draft)
{
    assert(thread_has_lock());
    const struct view_inode *inode = open->file.inode;
    bool is_named = node_role(draft, inode->node) == ROLE_DATA;
    const struct node *data = is_named ? tensor_behind(draft, inode->node) : NULL;
    if (!data)
        return FAIL_CODE(ESTALE);
    expr_seal(data->face.bytes);
    if (!capture_take(&open->capture, draft, data))
        return false;
    if (open->capture.version != inode->version)
        return FAIL_CODE(ESTALE);
    AUTO_EXPR struct expr *bytes = face_expr(&data->face, draft->source);
    open->held = expr_hold(bytes);
    return bytes;
}

static bool narrow_to_part(struct tensor_file *open)
{
    const char *selector = open->file.inode->name;
    const struct view_format *format = open->file.inode->format;
    if (!capture_select(&open->capture, format, selector, &open->slice))
        return false;
    AUTO_EXPR struct expr *shown = view_bytes(format, open->held, open->capture.found.spec);
    if (!shown)
        return false;
    AUTO_HELD struct expr *whole = open->held;
    AUTO_EXPR struct expr *part =
        selector ? expr_of_parts(&(struct part){shown, open->slice}, 1, 0) : expr_ref(shown);
    open->held = expr_hold(part);
    return part;
}

struct view_file *view_open_tensor(struct vfs *vfs, struct view_inode *inode)
{
    struct tensor_file *open = mem_zeroed(1, sizeof *open);
    if (!open)
        return NULL;
    struct byte_reader reader = {read_view, open, (uint64_t)inode->attributes.st_size};
    open->file = (struct view_file){reader, NULL, close_view, inode};
    inode->readers++;
    workspace_lock_shared(vfs->ws);
    bool captured = capture(open, vfs->draft);
    workspace_unlock_shared(vfs->ws);
    /* A copy from the view can bring its part into the journal, where it must fit the file. */
    if (captured)
        expr_await_write(open->held);
    if (!captured || !capture_read(&open->capture) || !narrow_to_part(open)) {
        close_view(&open->file);
        return NULL;
    }
    open->tensor = (struct tensor_reader){&open->slice.part, expr_reader(open->held)};
    open->file.bytes = inode->format == &bin_view ? open->held : NULL;
    return &open->file;
}
