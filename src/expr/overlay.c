#include "expr/overlay.h"

static bool check_range(const struct layer *layer, uint64_t offset, uint64_t size)
{
    if (offset <= layer->size && size <= layer->size - offset)
        return true;
    return FAIL(ESTALE, "a file was shortened while it was being read");
}

static bool check_base(const struct bytes *base, uint64_t offset, uint64_t size)
{
    if (base && offset + size <= bytes_size(base))
        return true;
    return FAIL(EIO, "a staged file has bytes that its journal does not account for");
}

static bool read_own(struct layer *layer, void *data, size_t size, uint64_t offset)
{
    struct file file;
    if (!layer_file(layer, &file))
        return false;
    if (file.fd >= 0)
        return file_read(file, data, size, offset);
    memset(data, 0, size);
    return true;
}

static bool read_locked(const struct bytes *overlay, char *data, size_t size, uint64_t offset)
{
    const struct bytes *base = overlay_base(overlay);
    if (!check_range(overlay->layer, offset, size))
        return false;
    for (uint64_t done = 0, part; done < size; done += part) {
        part = size - done;
        if (layer_owns(overlay->layer, offset + done, &part)) {
            if (!read_own(overlay->layer, data + done, (size_t)part, offset + done))
                return false;
        } else if (!check_base(base, offset + done, part) ||
                   !bytes_read(base, data + done, (size_t)part, offset + done)) {
            return false;
        }
    }
    return true;
}

static bool read_overlay(const struct bytes *overlay, void *data, size_t size, uint64_t offset)
{
    pthread_rwlock_rdlock(&overlay->layer->lock);
    bool ok = read_locked(overlay, data, size, offset);
    pthread_rwlock_unlock(&overlay->layer->lock);
    return ok;
}

static bool locate_locked(const struct bytes *overlay, uint64_t offset, struct span *span)
{
    const struct bytes *base = overlay_base(overlay);
    if (!check_range(overlay->layer, offset, span->size))
        return false;
    if (layer_owns(overlay->layer, offset, &span->size)) {
        span->offset = offset;
        return layer_file(overlay->layer, &span->file);
    }
    if (!check_base(base, offset, span->size))
        return false;
    return bytes_locate(base, offset, span->size, span);
}

static bool locate_overlay(const struct bytes *overlay, uint64_t offset, struct span *span)
{
    pthread_rwlock_rdlock(&overlay->layer->lock);
    bool ok = locate_locked(overlay, offset, span);
    pthread_rwlock_unlock(&overlay->layer->lock);
    return ok;
}

static struct bytes *restore_overlay(const struct stored_bytes *stored)
{
    if (!stored->layer || stored->layer->borrowed || stored->input_count > 1) {
        error_set(EINVAL, "a malformed overlay");
        return NULL;
    }
    return overlay_of_layer(stored->layer, stored->input_count ? stored->inputs[0] : NULL);
}

const struct bytes_kind overlay_kind = {"overlay", read_overlay, locate_overlay, NULL,
                                        restore_overlay};

struct bytes *overlay_of_layer(struct layer *layer, struct bytes *base)
{
    return bytes_new(
        (struct bytes_recipe){&overlay_kind, sizeof(struct bytes), 0, &base, base ? 1 : 0, layer});
}

struct bytes *overlay_new(struct layer_store *store, struct bytes *base)
{
    uint64_t size = base ? bytes_size(base) : 0;
    struct layer *layer = layer_new(store, ++store->last_id, size, size);
    if (!layer)
        return NULL;
    /* A write copies the rest of its blocks from the base, so the doubt must come along. */
    layer->suspect = size && bytes_are_suspect(base);
    struct bytes *overlay = overlay_of_layer(layer, size ? base : NULL);
    layer_unref(layer);
    return overlay;
}
