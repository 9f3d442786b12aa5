#include "expr/overlay.h"
#include "stage/staged_state.h"

/* On WRITE_DONE the caller has the staged file's lock, and the data file. */
static enum write_outcome begin_write(struct staged_file *staged, struct file *file)
{
    if (staged->sealed)
        return WRITE_SEALED;
    if (!staged_begin_change(staged) || !staged_open(staged, file))
        return WRITE_FAILED;
    pthread_rwlock_wrlock(&staged->lock);
    /* Whoever seals it from now on cannot read before this write is over. */
    if (!staged->sealed)
        return WRITE_DONE;
    pthread_rwlock_unlock(&staged->lock);
    return WRITE_SEALED;
}

static enum write_outcome end_write(struct staged_file *staged, bool succeeded)
{
    staged->version++;
    if (succeeded && staged->rewritten_to >= staged->size)
        staged->suspect = false;
    pthread_rwlock_unlock(&staged->lock);
    return succeeded ? WRITE_DONE : WRITE_FAILED;
}

static bool copy_up(struct expr *overlay, struct file file, uint64_t from, uint64_t to)
{
    char block[STAGED_BLOCK];
    if (from >= to || blocks_has(&overlay->staged->blocks, from / STAGED_BLOCK))
        return true;
    if (!expr_read(overlay_base(overlay), block, (size_t)(to - from), from))
        return false;
    return file_write(file, block, (size_t)(to - from), from);
}

static bool mark_staged(struct staged_file *staged, uint64_t first, uint64_t end)
{
    if (blocks_has(&staged->blocks, first) && blocks_run_end(&staged->blocks, first, end) == end)
        return true;
    if (!VEC_RESERVE(&staged->journal.new_runs, 1) || !blocks_add(&staged->blocks, first, end))
        return false;
    struct block_run *runs = staged->journal.new_runs.items;
    size_t count = staged->journal.new_runs.count;
    if (count && runs[count - 1].first <= first && first <= runs[count - 1].end)
        runs[count - 1].end = max_u64(runs[count - 1].end, end);
    else
        runs[staged->journal.new_runs.count++] = (struct block_run){first, end};
    return true;
}

/* Fills the rest of the blocks that a write covers in part, and hands them to the staged file. */
static bool cover_base(struct expr *overlay, struct file file, uint64_t offset, uint64_t end)
{
    struct staged_file *staged = overlay->staged;
    if (offset >= staged->limit)
        return true;
    end = min_u64(end, staged->limit);
    uint64_t first = offset / STAGED_BLOCK, last = div_round_up(end, STAGED_BLOCK);
    if (!copy_up(overlay, file, first * STAGED_BLOCK, offset))
        return false;
    if (!copy_up(overlay, file, end, min_u64(last * STAGED_BLOCK, staged->limit)))
        return false;
    return mark_staged(staged, first, last);
}

enum write_outcome overlay_write(struct expr *overlay, const void *data, size_t size,
                                 uint64_t offset)
{
    struct staged_file *staged = overlay->staged;
    struct file file;
    uint64_t end;
    if (!add_u64(offset, size, &end) || end > INT64_MAX) {
        (void)FAIL_CODE(EFBIG);
        return WRITE_FAILED;
    }
    enum write_outcome outcome = begin_write(staged, &file);
    if (outcome != WRITE_DONE)
        return outcome;
    if (!file_write(file, data, size, offset) || !cover_base(overlay, file, offset, end)) {
        /* What got past the end is cut off, or growing the file later would show it. */
        struct error cause = *last_error();
        if (file_resize(file, staged->size))
            *last_error() = cause;
        return end_write(staged, false);
    }
    staged->size = max_u64(staged->size, end);
    if (offset <= staged->rewritten_to)
        staged->rewritten_to = max_u64(staged->rewritten_to, end);
    return end_write(staged, true);
}

enum write_outcome overlay_truncate(struct expr *overlay, uint64_t size)
{
    struct staged_file *staged = overlay->staged;
    struct file file;
    enum write_outcome outcome = begin_write(staged, &file);
    if (outcome != WRITE_DONE)
        return outcome;
    if (!file_resize(file, size))
        return end_write(staged, false);
    staged->size = size;
    staged->limit = min_u64(staged->limit, size);
    staged->rewritten_to = min_u64(staged->rewritten_to, size);
    end_write(staged, true);
    return staged_record(staged) ? WRITE_DONE : WRITE_FAILED;
}

enum write_outcome overlay_allocate(struct expr *overlay, uint64_t offset, uint64_t size)
{
    struct staged_file *staged = overlay->staged;
    struct file file;
    enum write_outcome outcome = begin_write(staged, &file);
    if (outcome != WRITE_DONE)
        return outcome;
    pthread_rwlock_unlock(&staged->lock);
    if (fallocate(file.fd, FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)size) == 0 ||
        errno == ENOTSUP || errno == ENOSYS)
        return WRITE_DONE;
    error_set_errno("cannot extend %s", file.path);
    return WRITE_FAILED;
}
