#include "commit/patches.h"

#include "base/report.h"
#include "format/commit_mark.h"
#include "format/shard.h"
#include "stage/staged_file.h"

/* Bytes are compared, and so written, in blocks of this size. */
#define BLOCK (4 * KIB)

struct walk {
    const struct layout *layout;
    const struct laid_file *file;
    uint64_t bytes;

    /* Without a log, the bytes are only counted. */
    struct redo *redo;
    uint64_t position;
    char *before, *after;
};

/* Appends the runs of blocks that differ within a range of at most PATCH_LIMIT. */
static bool log_differences(struct walk *walk, struct patch range)
{
    size_t size = (size_t)range.size;
    if (!shard_read(walk->file->shard, walk->before, size, range.offset))
        return false;
    if (!layout_read(walk->layout, walk->file, walk->after, size, range.offset))
        return false;
    for (size_t start = 0, end; start < size; start = end + BLOCK) {
        for (end = start; end < size; end += bytes_within(size, end, BLOCK))
            if (memcmp(walk->before + end, walk->after + end, bytes_within(size, end, BLOCK)) == 0)
                break;
        struct patch patch = {range.file, range.offset + start, end - start, range.data_id,
                              range.data_offset + start};
        if (patch.size &&
            !redo_append(walk->redo, patch, walk->before + start, walk->after + start))
            return false;
    }
    return progress_add(size);
}

static bool visit(struct walk *walk, uint64_t offset, uint64_t size, uint64_t data_id,
                  uint64_t data_offset)
{
    walk->bytes += size;
    for (uint64_t done = 0; walk->redo && done < size; done += PATCH_LIMIT) {
        struct patch range = {walk->position, offset + done, min_u64(size - done, PATCH_LIMIT),
                              data_id, data_offset + done};
        if (!log_differences(walk, range))
            return false;
    }
    return true;
}

/* The id of the stage's data file that a span lies in, or 0. The log copies all other bytes. */
static uint64_t data_id_of(const struct expr *bytes, const struct span *span)
{
    if (!bytes || expr_as_source_file(span->origin) || span->file.fd < 0)
        return 0;
    for (size_t i = 0; i < bytes->staged_count; i++) {
        const struct staged_file *staged = bytes->staged_files[i];
        if (staged->path && str_eq(staged->path, span->file.path))
            return staged->id;
    }
    return 0;
}

static bool walk_tensor(struct walk *walk, const struct placed *placed)
{
    const struct planned *tensor = placed->tensor;
    const struct shard *shard = walk->file->shard;
    uint64_t start = walk->file->data_start + placed->offset;
    AUTO_HELD struct expr *held = expr_hold(tensor->bytes);
    struct span span;
    for (uint64_t done = 0; done < tensor->size; done += span.size) {
        if (!planned_span(tensor, done, tensor->size - done, &span))
            return false;
        bool stays = span.origin == shard->bytes && span.offset == start + done;
        if (!stays && !visit(walk, start + done, span.size, data_id_of(held, &span), span.offset))
            return false;
    }
    /* One that has shrunk leaves padding where its end was. */
    uint64_t freed = tensor->was->size - min_u64(tensor->was->size, tensor->size);
    return visit(walk, start + tensor->size, min_u64(freed, layout_padding(walk->file, placed)), 0,
                 0);
}

static bool walk_file(struct walk *walk)
{
    const struct laid_file *file = walk->file;
    for (size_t i = 0; i < file->count; i++)
        if (!walk_tensor(walk, &file->tensors[i]))
            return false;
    if (!file->header.length)
        return true;
    return visit(walk, COMMIT_MARK_SIZE, file->data_start - COMMIT_MARK_SIZE, 0, 0);
}

bool patches_estimate(const struct layout *layout, const struct laid_file *file, uint64_t *bytes)
{
    struct walk walk = {layout, file};
    bool walked = walk_file(&walk);
    *bytes = walk.bytes;
    return walked;
}

bool patches_log(const struct layout *layout, const struct laid_file *file, uint64_t position,
                 struct redo *redo)
{
    AUTO_FREE char *buffers = mem_alloc(2 * PATCH_LIMIT);
    if (!buffers)
        return false;
    struct walk walk = {layout, file, 0, redo, position, buffers, buffers + PATCH_LIMIT};
    return walk_file(&walk);
}
