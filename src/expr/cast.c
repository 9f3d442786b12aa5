#include "expr/cast.h"

#include "expr/elements.h"
#include "tensor/convert.h"

struct cast_expr {
    struct expr expr;
    const struct dtype *from, *to;
};

static bool read_elements(const struct expr *expr, char *data, uint64_t first, size_t count)
{
    const struct cast_expr *self = (const struct cast_expr *)expr;
    return read_converted(expr->inputs[0], self->from, self->to, data, first, count);
}

static void describe_cast(const struct expr *expr, struct buf *record)
{
    const struct cast_expr *self = (const struct cast_expr *)expr;
    record_word(record, self->from->name);
    record_word(record, self->to->name);
}

static struct expr *restore_cast(const struct stored_expr *stored)
{
    const struct dtype *from = dtype_find(record_next_word(stored->words));
    const struct dtype *to = dtype_find(record_next_word(stored->words));
    if (!from || !to || stored->input_count != 1)
        return FAIL_NULL(EINVAL, "a malformed cast");
    return expr_cast(stored->inputs[0], from, to);
}

const struct expr_kind cast_kind = {"cast", read_by_elements, .describe = describe_cast,
                                    .restore = restore_cast, .read_elements = read_elements};

struct expr *expr_cast(struct expr *input, const struct dtype *from, const struct dtype *to)
{
    uint64_t size;
    if (!convert_is_castable(from) || !convert_is_castable(to) ||
        expr_size(input) % dtype_width(from) != 0 ||
        !mul_u64(expr_size(input) / dtype_width(from), dtype_width(to), &size))
        return FAIL_NULL(EINVAL, "%" PRIu64 " bytes of %s cannot be cast to %s", expr_size(input),
                         from->name, to->name);
    struct expr *expr = expr_new((struct expr_recipe){&cast_kind, sizeof(struct cast_expr), size,
                                                      &input, 1, dtype_width(to)});
    if (!expr)
        return NULL;
    ((struct cast_expr *)expr)->from = from;
    ((struct cast_expr *)expr)->to = to;
    return expr;
}

struct expr *expr_cast_over(const struct expr *cast, struct expr *input)
{
    const struct cast_expr *self = (const struct cast_expr *)cast;
    assert(cast->kind == &cast_kind);
    return expr_cast(input, self->from, self->to);
}
