#include "expr/nibbles.h"

#define CHUNK (128 * KIB)

static bool read_spread(const struct expr *expr, void *data, size_t size, uint64_t offset)
{
    unsigned char *to = data;
    AUTO_FREE unsigned char *pairs = mem_alloc((size_t)min_u64(size, CHUNK) / 2 + 1);
    if (!pairs)
        return false;
    for (size_t part; size; to += part, size -= part, offset += part) {
        size_t skipped = offset % 2;
        part = (size_t)min_u64(size, CHUNK);
        if (!expr_read(expr->inputs[0], pairs, (skipped + part + 1) / 2, offset / 2))
            return false;
        for (size_t i = 0, at = skipped; i < part; i++, at++)
            to[i] = pairs[at / 2] >> at % 2 * 4 & 0xF;
    }
    return true;
}

static bool read_packed(const struct expr *expr, void *data, size_t size, uint64_t offset)
{
    unsigned char *to = data;
    AUTO_FREE unsigned char *singles = mem_alloc(2 * (size_t)min_u64(size, CHUNK));
    if (!singles)
        return false;
    for (size_t part; size; to += part, size -= part, offset += part) {
        part = (size_t)min_u64(size, CHUNK);
        if (!expr_read(expr->inputs[0], singles, 2 * part, 2 * offset))
            return false;
        for (size_t i = 0; i < part; i++)
            to[i] = (unsigned char)((singles[2 * i] & 0xF) | singles[2 * i + 1] << 4);
    }
    return true;
}

static struct expr *wrap(const struct expr_kind *kind, struct expr *const *inputs, size_t count)
{
    uint64_t size = count == 1 ? expr_size(inputs[0]) : 0;
    if (count != 1 || (kind == &spread_kind ? size > INT64_MAX / 2 : size % 2))
        return FAIL_NULL(EINVAL, "%" PRIu64 " bytes cannot be %s", size, kind->name);
    size = kind == &spread_kind ? size * 2 : size / 2;
    return expr_new((struct expr_recipe){kind, sizeof(struct expr), size, inputs, 1});
}

static struct expr *restore_spread(const struct stored_expr *stored)
{
    return wrap(&spread_kind, stored->inputs, stored->input_count);
}

static struct expr *restore_packed(const struct stored_expr *stored)
{
    return wrap(&packed_kind, stored->inputs, stored->input_count);
}

const struct expr_kind spread_kind = {"spread", read_spread, .restore = restore_spread};
const struct expr_kind packed_kind = {"packed", read_packed, .restore = restore_packed};

struct expr *expr_spread(struct expr *input)
{
    if (input->kind == &packed_kind)
        return expr_ref(input->inputs[0]);
    return wrap(&spread_kind, &input, 1);
}

struct expr *expr_packed(struct expr *input)
{
    if (input->kind == &spread_kind)
        return expr_ref(input->inputs[0]);
    return wrap(&packed_kind, &input, 1);
}
