#include "expr/recoded.h"

#include <math.h>

#include "expr/cast.h"
#include "tensor/blocks.h"
#include "tensor/convert.h"

/* The values that are worked on at a time, which stay in the processor's cache. */
enum { CHUNK = 128 * LARGEST_BLOCK };

struct recoded_expr {
    struct expr expr;
    const struct dtype *from, *to;
    uint64_t count;
    char *name;
    atomic_bool has_large_value; /* one that is large enough for a block's scale has been seen */
};

struct room {
    float *values;
    void *bytes;
};

static bool blame(const struct recoded_expr *self)
{
    return self->name ? FAIL_IN("tensor \"%.200s\"", self->name) : false;
}

static bool read_values(const struct recoded_expr *self, struct room room, uint64_t first,
                        size_t count)
{
    const struct dtype *from = self->from;
    if (!expr_read(self->expr.inputs[0], room.bytes, dtype_size(from, count),
                   dtype_size(from, first)))
        return false;
    if (dtype_has_blocks(from))
        blocks_decode(from, room.bytes, count, room.values);
    else
        convert_floats(from, room.bytes, &dtypes[DTYPE_F32], room.values, count);
    return true;
}

/* Stops at the first magnitude that is large enough. */
static float find_peak(const float *values, size_t count, float enough)
{
    float peak = 0;
    for (size_t i = 0; i < count && peak < enough; i++)
        peak = fabsf(values[i]) > peak ? fabsf(values[i]) : peak;
    return peak;
}

/* Sound models have tiny rows, which may vanish. So only the whole tensor can tell. */
static bool check_not_tiny(struct recoded_expr *self, struct room room, size_t count)
{
    float enough = blocks_least_peak(self->to);
    float peak = self->has_large_value ? 0 : find_peak(room.values, count, enough);
    if (peak == 0)
        return true;
    for (uint64_t first = 0; peak < enough && first < self->count; first += CHUNK) {
        count = bytes_within(self->count, first, CHUNK);
        if (!read_values(self, room, first, count))
            return false;
        peak = fmaxf(peak, find_peak(room.values, count, enough));
    }
    if (peak >= enough) {
        self->has_large_value = true;
        return true;
    }
    error_set(EDOM, "no value is above %g, which %s rounds away", peak, self->to->name);
    return blame(self);
}

static bool narrow(const struct recoded_expr *self, const struct dtype *from, const void *values,
                   size_t count, void *data)
{
    if (!convert_floats(from, values, self->to, data, count))
        return true;
    error_set(EDOM, "a value is too large for %s", self->to->name);
    return blame(self);
}

static bool recode(struct recoded_expr *self, struct room room, uint64_t first, size_t count,
                   void *data)
{
    const struct dtype *from = self->from;
    if (dtype_has_blocks(self->to))
        return read_values(self, room, first, count) &&
               (blocks_encode(self->to, room.values, count, data) || blame(self)) &&
               check_not_tiny(self, room, count);
    if (dtype_has_blocks(from))
        return read_values(self, room, first, count) &&
               narrow(self, &dtypes[DTYPE_F32], room.values, count, data);
    return expr_read(self->expr.inputs[0], room.bytes, dtype_size(from, count),
                     dtype_size(from, first)) &&
           narrow(self, from, room.bytes, count, data);
}

static bool read_recoded(const struct expr *expr, void *data, size_t size, uint64_t offset)
{
    struct recoded_expr *self = (struct recoded_expr *)expr;
    /* A unit is the fewest values that are whole blocks on both sides. */
    uint64_t unit = max_u64(self->from->block, self->to->block);
    size_t unit_size = dtype_size(self->to, unit), most = (size_t)min_u64(self->count, CHUNK);
    AUTO_FREE float *values = mem_alloc(most * sizeof *values);
    AUTO_FREE void *bytes = mem_alloc(dtype_size(self->from, most));
    if (!values || !bytes)
        return false;
    struct room room = {values, bytes};
    for (size_t done = 0, part; done < size; done += part) {
        char *to = (char *)data + done, whole[LARGEST_BLOCK * sizeof(double)];
        uint64_t first = (offset + done) / unit_size * unit;
        size_t skipped = (offset + done) % unit_size;
        size_t units = skipped ? 0 : (size_t)min_u64((size - done) / unit_size, CHUNK / unit);
        if (!recode(self, room, first, max_u64(units, 1) * unit, units ? to : whole))
            return false;
        part = units ? units * unit_size : (size_t)min_u64(size - done, unit_size - skipped);
        if (!units)
            memcpy(to, whole + skipped, part);
    }
    return true;
}

static void describe_recoded(const struct expr *expr, struct buf *record)
{
    const struct recoded_expr *self = (const struct recoded_expr *)expr;
    record_word(record, self->from->name);
    record_word(record, self->to->name);
}

static struct expr *restore_recoded(const struct stored_expr *stored)
{
    const struct dtype *from = dtype_find_any(record_next_word(stored->words));
    const struct dtype *to = dtype_find_any(record_next_word(stored->words));
    if (!from || !to || stored->input_count != 1)
        return FAIL_NULL(EINVAL, "a malformed recoding");
    return expr_recoded(stored->inputs[0], from, to, NULL);
}

static void destroy_recoded(struct expr *expr)
{
    free(((struct recoded_expr *)expr)->name);
}

const struct expr_kind recoded_kind = {"recoded", read_recoded, .describe = describe_recoded,
                                       .restore = restore_recoded, .destroy = destroy_recoded};

struct expr *expr_recoded(struct expr *input, const struct dtype *from, const struct dtype *to,
                          const char *name)
{
    if (from == to)
        return expr_ref(input);
    if (!convert_is_castable(from) && !blocks_can_decode(from))
        return FAIL_NULL(ENOTSUP, "stfs cannot decode %s as floating-point values", from->name);
    if (!convert_is_castable(to) && !blocks_can_encode(to))
        return FAIL_NULL(ENOTSUP, "stfs cannot encode %s, only " ENCODABLE_BLOCKS, to->name);
    uint64_t count, size;
    if (expr_size(input) % from->block_size ||
        !mul_u64(expr_size(input) / from->block_size, from->block, &count) || count % to->block ||
        !mul_u64(count / to->block, to->block_size, &size))
        return FAIL_NULL(EINVAL, "%" PRIu64 " bytes of %s are no whole blocks of %s",
                         expr_size(input), from->name, to->name);
    AUTO_EXPR struct expr *expr =
        expr_new((struct expr_recipe){&recoded_kind, sizeof(struct recoded_expr), size, &input, 1});
    struct recoded_expr *self = (struct recoded_expr *)expr;
    if (!expr || (name && !(self->name = mem_strdup(name))))
        return NULL;
    self->from = from;
    self->to = to;
    self->count = count;
    return expr_ref(expr);
}

struct expr *expr_cast_any(struct expr *input, const struct dtype *from, const struct dtype *to)
{
    const struct dtype *f32 = &dtypes[DTYPE_F32];
    if (dtype_has_blocks(to) || (dtype_has_blocks(from) && to == f32))
        return expr_recoded(input, from, to, NULL);
    if (!dtype_has_blocks(from))
        return expr_cast(input, from, to);
    AUTO_EXPR struct expr *decoded = expr_recoded(input, from, f32, NULL);
    return decoded ? expr_cast(decoded, f32, to) : NULL;
}
