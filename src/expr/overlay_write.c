#include "expr/overlay.h"
#include "stage/staged_state.h"

/* On WRITE_DONE the caller has the layer's lock, and the data file. */
static enum write_outcome begin_write(struct layer *layer, struct file *file)
{
    if (layer->sealed)
        return WRITE_SEALED;
    if (!layer_begin_change(layer) || !layer_file(layer, file))
        return WRITE_FAILED;
    pthread_rwlock_wrlock(&layer->lock);
    /* Whoever seals it from now on cannot read before this write is over. */
    if (!layer->sealed)
        return WRITE_DONE;
    pthread_rwlock_unlock(&layer->lock);
    return WRITE_SEALED;
}

static enum write_outcome end_write(struct layer *layer, bool succeeded)
{
    layer->version++;
    if (succeeded && layer->rewritten_to >= layer->size)
        layer->suspect = false;
    pthread_rwlock_unlock(&layer->lock);
    return succeeded ? WRITE_DONE : WRITE_FAILED;
}

static bool copy_up(struct bytes *overlay, struct file file, uint64_t from, uint64_t to)
{
    char block[STAGED_BLOCK];
    if (from >= to || blocks_has(&overlay->layer->staged, from / STAGED_BLOCK))
        return true;
    if (!bytes_read(overlay_base(overlay), block, (size_t)(to - from), from))
        return false;
    return file_write(file, block, (size_t)(to - from), from);
}

static bool mark_staged(struct layer *layer, uint64_t first, uint64_t end)
{
    if (blocks_has(&layer->staged, first) && blocks_run_end(&layer->staged, first, end) == end)
        return true;
    if (!VEC_RESERVE(&layer->journal.new_runs, 1) || !blocks_add(&layer->staged, first, end))
        return false;
    struct block_run *runs = layer->journal.new_runs.items;
    size_t count = layer->journal.new_runs.count;
    if (count && runs[count - 1].first <= first && first <= runs[count - 1].end)
        runs[count - 1].end = max_u64(runs[count - 1].end, end);
    else
        runs[layer->journal.new_runs.count++] = (struct block_run){first, end};
    return true;
}

/* Fills the rest of the blocks that a write covers in part, and hands them to the layer. */
static bool cover_base(struct bytes *overlay, struct file file, uint64_t offset, uint64_t end)
{
    struct layer *layer = overlay->layer;
    if (offset >= layer->limit)
        return true;
    end = min_u64(end, layer->limit);
    uint64_t first = offset / STAGED_BLOCK, last = div_round_up(end, STAGED_BLOCK);
    if (!copy_up(overlay, file, first * STAGED_BLOCK, offset))
        return false;
    if (!copy_up(overlay, file, end, min_u64(last * STAGED_BLOCK, layer->limit)))
        return false;
    return mark_staged(layer, first, last);
}

enum write_outcome overlay_write(struct bytes *overlay, const void *data, size_t size,
                                 uint64_t offset)
{
    struct layer *layer = overlay->layer;
    struct file file;
    uint64_t end;
    if (!add_u64(offset, size, &end) || end > INT64_MAX) {
        (void)FAIL_CODE(EFBIG);
        return WRITE_FAILED;
    }
    enum write_outcome outcome = begin_write(layer, &file);
    if (outcome != WRITE_DONE)
        return outcome;
    if (!file_write(file, data, size, offset) || !cover_base(overlay, file, offset, end)) {
        /* What got past the end is cut off, or growing the file later would show it. */
        struct error cause = *last_error();
        if (file_resize(file, layer->size))
            *last_error() = cause;
        return end_write(layer, false);
    }
    layer->size = max_u64(layer->size, end);
    if (offset <= layer->rewritten_to)
        layer->rewritten_to = max_u64(layer->rewritten_to, end);
    return end_write(layer, true);
}

enum write_outcome overlay_truncate(struct bytes *overlay, uint64_t size)
{
    struct layer *layer = overlay->layer;
    struct file file;
    enum write_outcome outcome = begin_write(layer, &file);
    if (outcome != WRITE_DONE)
        return outcome;
    if (!file_resize(file, size))
        return end_write(layer, false);
    layer->size = size;
    layer->limit = min_u64(layer->limit, size);
    layer->rewritten_to = min_u64(layer->rewritten_to, size);
    end_write(layer, true);
    return layer_record(layer) ? WRITE_DONE : WRITE_FAILED;
}

enum write_outcome overlay_allocate(struct bytes *overlay, uint64_t offset, uint64_t size)
{
    struct layer *layer = overlay->layer;
    struct file file;
    enum write_outcome outcome = begin_write(layer, &file);
    if (outcome != WRITE_DONE)
        return outcome;
    pthread_rwlock_unlock(&layer->lock);
    if (fallocate(file.fd, FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)size) == 0 ||
        errno == ENOTSUP || errno == ENOSYS)
        return WRITE_DONE;
    error_set_errno("cannot extend %s", file.path);
    return WRITE_FAILED;
}
