#include "vfs/view_blocks.h"

#include "base/report.h"
#include "expr/recoded.h"
#include "tensor/blocks.h"

enum { CHUNK = 64 * LARGEST_BLOCK };

struct expr *view_bytes(const struct view_format *format, struct expr *bytes,
                        const struct spec *spec)
{
    return view_decodes(format, spec) ? expr_recoded(bytes, spec->dtype, &dtypes[DTYPE_F32], NULL)
                                      : expr_ref(bytes);
}

struct encoding {
    struct reencoding job;
    struct byte_writer output;
    uint64_t first, end; /* the values that were looked at last */
    float values[CHUNK], old_values[CHUNK];
    uint8_t blocks[2 * CHUNK];
};

static bool has_changed(const struct encoding *self, size_t at)
{
    size_t size = self->job.spec->dtype->block * sizeof(float);
    return !self->job.before || memcmp((const char *)(self->values + at),
                                       (const char *)(self->old_values + at), size) != 0;
}

static bool encode_run(struct encoding *self, uint64_t first, size_t at, size_t count)
{
    const struct dtype *dtype = self->job.spec->dtype;
    if (!blocks_can_encode(dtype))
        return FAIL(EINVAL, "stfs cannot encode %s; first `stfs cast` the tensor, as to Q8_0",
                    dtype->name);
    if (!blocks_encode(dtype, self->values + at, count, self->blocks)) {
        last_error()->code = EINVAL;
        return FAIL_HINT("first `stfs cast` the tensor to F32");
    }
    losses_of_blocks(dtype, self->values + at, count, self->job.losses);
    return self->output.write(self->output.context, self->blocks, dtype_size(dtype, count),
                              dtype_size(dtype, first + at));
}

static bool encode_chunk(struct encoding *self, uint64_t first, size_t count)
{
    const struct dtype *dtype = self->job.spec->dtype;
    if (!expr_read(self->job.values, self->values, count * sizeof(float), first * sizeof(float)))
        return false;
    if (self->job.before) {
        if (!expr_read(self->job.before, self->blocks, dtype_size(dtype, count),
                       dtype_size(dtype, first)))
            return false;
        blocks_decode(dtype, self->blocks, count, self->old_values);
    }
    for (size_t at = 0, end; at < count; at = end + dtype->block) {
        for (end = at; end < count && has_changed(self, end);)
            end += dtype->block;
        if (end > at && !encode_run(self, first, at, end - at))
            return false;
        self->job.losses->nonzero += end < count ? dtype->block : 0;
    }
    return progress_add(0);
}

static bool encode_stretch(void *context, uint64_t first, uint64_t count)
{
    struct encoding *self = context;
    uint64_t block = self->job.spec->dtype->block;
    if (first >= self->first && first + count <= self->end)
        return true;
    self->first = first - first % block;
    self->end = div_round_up(first + count, block) * block;
    for (uint64_t at = self->first; at < self->end; at += CHUNK)
        if (!encode_chunk(self, at, bytes_within(self->end, at, CHUNK)))
            return false;
    return true;
}

bool reencode(struct workspace *ws, struct reencoding job, const struct slice *slice,
              struct intake *result)
{
    uint64_t size;
    AUTO_HELD struct expr *held = expr_hold(job.before);
    AUTO_FREE struct encoding *self = mem_zeroed(1, sizeof *self);
    if (!self || !spec_size(job.spec, &size) || !intake_begin_over(result, ws, job.before))
        return false;
    /* The values that have come this far are counted anew. */
    job.losses->nonzero = job.losses->underflowed;
    self->job = job;
    self->output = intake_writer(result);
    return slice ? slice_walk(slice, encode_stretch, self)
                 : encode_stretch(self, 0, spec_count(job.spec));
}
