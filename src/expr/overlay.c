#include "expr/overlay.h"

static bool check_range(const struct staged_file *staged, uint64_t offset, uint64_t size)
{
    if (offset <= staged->size && size <= staged->size - offset)
        return true;
    return FAIL(ESTALE, "a file was shortened while it was being read");
}

static bool check_base(const struct expr *base, uint64_t offset, uint64_t size)
{
    if (base && offset + size <= expr_size(base))
        return true;
    return FAIL(EIO, "a staged file has bytes that its journal does not account for");
}

static bool read_own(struct staged_file *staged, void *data, size_t size, uint64_t offset)
{
    struct file file;
    if (!staged_open(staged, &file))
        return false;
    if (file.fd >= 0)
        return file_read(file, data, size, offset);
    memset(data, 0, size);
    return true;
}

static bool read_locked(const struct expr *overlay, char *data, size_t size, uint64_t offset)
{
    const struct expr *base = overlay_base(overlay);
    if (!check_range(overlay->staged, offset, size))
        return false;
    for (uint64_t done = 0, part; done < size; done += part) {
        part = size - done;
        if (staged_owns(overlay->staged, offset + done, &part)) {
            if (!read_own(overlay->staged, data + done, (size_t)part, offset + done))
                return false;
        } else if (!check_base(base, offset + done, part) ||
                   !expr_read(base, data + done, (size_t)part, offset + done)) {
            return false;
        }
    }
    return true;
}

static bool read_overlay(const struct expr *overlay, void *data, size_t size, uint64_t offset)
{
    pthread_rwlock_rdlock(&overlay->staged->lock);
    bool ok = read_locked(overlay, data, size, offset);
    pthread_rwlock_unlock(&overlay->staged->lock);
    return ok;
}

static bool locate_locked(const struct expr *overlay, uint64_t offset, struct span *span)
{
    const struct expr *base = overlay_base(overlay);
    if (!check_range(overlay->staged, offset, span->size))
        return false;
    if (staged_owns(overlay->staged, offset, &span->size))
        return staged_open(overlay->staged, &span->file);
    if (!check_base(base, offset, span->size))
        return false;
    return expr_locate(base, offset, span->size, span);
}

static bool locate_overlay(const struct expr *overlay, uint64_t offset, struct span *span)
{
    pthread_rwlock_rdlock(&overlay->staged->lock);
    bool ok = locate_locked(overlay, offset, span);
    pthread_rwlock_unlock(&overlay->staged->lock);
    return ok;
}

static struct expr *restore_overlay(const struct stored_expr *stored)
{
    if (!stored->staged || stored->staged->borrowed || stored->input_count > 1)
        return FAIL_NULL(EINVAL, "a malformed overlay");
    return overlay_of_staged(stored->staged, stored->input_count ? stored->inputs[0] : NULL);
}

const struct expr_kind overlay_kind = {"overlay", read_overlay, locate_overlay, NULL,
                                       restore_overlay};

struct expr *overlay_of_staged(struct staged_file *staged, struct expr *base)
{
    return expr_new((struct expr_recipe){&overlay_kind, sizeof(struct expr), 0, &base, base ? 1 : 0,
                                         .staged = staged});
}

struct expr *overlay_new(struct staged_store *store, struct expr *base)
{
    uint64_t size = base ? expr_size(base) : 0;
    struct staged_file *staged = staged_new(store, ++store->last_id, size, size);
    if (!staged)
        return NULL;
    /* A write copies the rest of its blocks from the base, so the doubt must come along. */
    staged->suspect = size && expr_is_suspect(base);
    struct expr *overlay = overlay_of_staged(staged, size ? base : NULL);
    staged_unref(staged);
    return overlay;
}
