/* Reading one tensor's view. The lock is taken for each piece, so a slow view stalls nothing. */
#include "model/nodes.h"
#include "vfs/views.h"

/* A rendering up to this size stays with its inode; a larger one is left to the page cache. */
#define KEPT_RENDERING (4 * KIB)

struct tensor_file {
    struct view_file file;
    struct pinned_content pin;
    struct tensor_reader tensor;
    struct arena arena;
};

static bool read_pinned(void *context, void *data, size_t size, uint64_t offset)
{
    struct pinned_content *pin = context;
    workspace_lock_shared(pin->ws);
    bool ok = pin->content->version == pin->version
                  ? content_read(pin->content, data, size, offset)
                  : FAIL(ESTALE, "a file was edited while its view was being read");
    workspace_unlock(pin->ws);
    return ok;
}

bool pin_content(struct pinned_content *pin, struct workspace *ws, const struct node *node,
                 struct byte_reader *reader)
{
    *pin = (struct pinned_content){ws, node_content(ws, node)};
    if (!pin->content)
        return false;
    content_hold(pin->content);
    pin->version = pin->content->version;
    *reader = (struct byte_reader){read_pinned, pin, pin->content->size};
    return true;
}

void unpin_content(struct pinned_content *pin)
{
    if (pin->content)
        content_release(pin->content);
    content_unref(pin->content);
    pin->content = NULL;
}

static bool read_rendered(struct tensor_file *open, uint64_t offset, struct read_sink *sink)
{
    struct view_inode *inode = open->file.inode;
    struct buf *rendered = &inode->rendered;
    pthread_mutex_lock(&inode->render_lock);
    bool ok = rendered->length ||
              (inode->format->render(&open->tensor, rendered) && buf_ok(rendered) &&
               (rendered->length == (size_t)inode->attributes.st_size ||
                FAIL(EIO, "a %s view came out at the wrong size", inode->format->folder)));
    if (ok)
        memcpy(sink->bytes, rendered->data + offset, sink->size);
    else
        buf_free(rendered);
    pthread_mutex_unlock(&inode->render_lock);
    return ok;
}

static bool read_view(struct view_file *file, uint64_t offset, struct read_sink *sink)
{
    struct tensor_file *open = (struct tensor_file *)file;
    const struct view_format *format = file->inode->format;
    return (sink->bytes = mem_alloc(sink->size)) &&
           (format->read ? format->read(&open->tensor, sink->bytes, sink->size, offset)
                         : read_rendered(open, offset, sink));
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
    unpin_content(&open->pin);
    arena_free(&open->arena);
    free(open);
}

struct view_file *view_open_tensor(struct vfs *vfs, struct view_inode *inode)
{
    struct tensor_file *open = mem_zeroed(1, sizeof *open);
    if (!open)
        return NULL;
    open->file = (struct view_file){read_view, close_view, vfs, inode};
    inode->readers++;
    struct view_inode now;
    const struct spec *spec;
    workspace_lock_shared(vfs->ws);
    bool ok = view_of_tensor(vfs, inode->format, inode->node, &now, &spec, &open->arena) &&
              (now.key == inode->key || FAIL_CODE(ESTALE)) &&
              (open->tensor.spec = spec_copy(spec, &open->arena)) &&
              pin_content(&open->pin, vfs->ws, inode->node, &open->tensor.bytes);
    workspace_unlock(vfs->ws);
    if (ok)
        return &open->file;
    close_view(&open->file);
    return NULL;
}
