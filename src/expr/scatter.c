#include "expr/scatter.h"

#include "base/report.h"
#include "expr/nibbles.h"
#include "expr/transposed.h"
#include "stage/staged_file.h"

enum { WINDOW_BLOCKS = 64 };
#define WINDOW_SIZE (WINDOW_BLOCKS * STAGED_BLOCK)

struct scattering {
    const struct byte_reader *tensor;
    const struct byte_writer *output;
    const struct dtype *dtype;

    struct expr *values;
    uint64_t values_read;
    size_t taken, available;
    unsigned char batch[WINDOW_SIZE];

    /* Neighbouring stretches are gathered here, so that each block is written once. */
    uint64_t window_start;
    bool loaded[WINDOW_BLOCKS];
    unsigned char window[WINDOW_SIZE];
};

static bool flush_window(struct scattering *self)
{
    for (size_t first = 0, end; first < WINDOW_BLOCKS; first = end + 1) {
        for (end = first; end < WINDOW_BLOCKS && self->loaded[end]; end++)
            self->loaded[end] = false;
        uint64_t offset = self->window_start + first * STAGED_BLOCK;
        size_t size = bytes_within(self->tensor->size, offset, (end - first) * STAGED_BLOCK);
        if (size && !self->output->write(self->output->context, self->window + first * STAGED_BLOCK,
                                         size, offset))
            return false;
    }
    return true;
}

/* Where the byte at `offset` is in memory, with the rest of its block. NULL on failure. */
static unsigned char *reach(struct scattering *self, uint64_t offset, bool overwrites_block)
{
    size_t inside = offset % WINDOW_SIZE, block = inside / STAGED_BLOCK;
    if (offset - inside != self->window_start) {
        if (!flush_window(self) || !progress_add(0))
            return NULL;
        self->window_start = offset - inside;
    }
    uint64_t start = offset - offset % STAGED_BLOCK;
    if (!self->loaded[block] && !overwrites_block &&
        !self->tensor->read(self->tensor->context, self->window + block * STAGED_BLOCK,
                            bytes_within(self->tensor->size, start, STAGED_BLOCK), start))
        return NULL;
    self->loaded[block] = true;
    return self->window + inside;
}

static bool refill(struct scattering *self)
{
    if (self->taken < self->available)
        return true;
    uint64_t offset = self->values_read;
    self->taken = 0;
    self->available = bytes_within(expr_size(self->values), offset, sizeof self->batch);
    self->values_read += self->available;
    return expr_read(self->values, self->batch, self->available, offset);
}

static bool set_nibbles(void *context, uint64_t first, uint64_t count)
{
    struct scattering *self = context;
    for (uint64_t at = first; at < first + count; at++) {
        unsigned char *pair = reach(self, at / 2, false);
        if (!pair || !refill(self))
            return false;
        unsigned value = self->batch[self->taken++];
        *pair = (unsigned char)(at % 2 ? (*pair & 0x0F) | value << 4 : (*pair & 0xF0) | value);
    }
    return true;
}

static bool set_bytes(void *context, uint64_t first, uint64_t count)
{
    struct scattering *self = context;
    uint64_t offset = dtype_size(self->dtype, first);
    for (uint64_t size = dtype_size(self->dtype, count), part; size; size -= part, offset += part) {
        if (!refill(self))
            return false;
        part = min_u64(min_u64(size, self->available - self->taken),
                       STAGED_BLOCK - offset % STAGED_BLOCK);
        unsigned char *to = reach(self, offset, part == STAGED_BLOCK);
        if (!to)
            return false;
        memcpy(to, self->batch + self->taken, (size_t)part);
        self->taken += (size_t)part;
    }
    return true;
}

/* The values in the order of slice_walk(). */
static struct expr *arrange(const struct slice *slice, struct expr *values, bool spread)
{
    AUTO_EXPR struct expr *plain = spread ? expr_spread(values) : expr_ref(values);
    if (!plain || !slice->rows)
        return expr_ref(plain);
    uint64_t width = spread ? 1 : slice->part.dtype->bits / 8;
    return expr_transposed(plain, (struct matrix_size){slice->columns, slice->rows, width});
}

bool part_scatter(const struct slice *slice, struct expr *values, const struct byte_reader *tensor,
                  const struct byte_writer *output)
{
    if (!expr_size(values))
        return true;
    bool spread = !part_keeps_bytes_whole(slice);
    AUTO_EXPR struct expr *arranged = arrange(slice, values, spread);
    AUTO_FREE struct scattering *self = arranged ? mem_zeroed(1, sizeof *self) : NULL;
    if (!self)
        return false;
    self->tensor = tensor;
    self->output = output;
    self->dtype = slice->part.dtype;
    self->values = arranged;
    return slice_walk(slice, spread ? set_nibbles : set_bytes, self) && flush_window(self);
}
