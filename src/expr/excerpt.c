#include "expr/excerpt.h"

struct excerpt_expr {
    struct expr expr;
    uint64_t offset;
};

static uint64_t start_of(const struct expr *expr)
{
    return ((const struct excerpt_expr *)expr)->offset;
}

static bool read_excerpt(const struct expr *expr, void *data, size_t size, uint64_t offset)
{
    return expr_read(expr->inputs[0], data, size, start_of(expr) + offset);
}

static void describe_excerpt(const struct expr *expr, struct buf *record)
{
    record_number(record, start_of(expr));
    record_number(record, expr_size(expr));
}

static struct expr *restore_excerpt(const struct stored_expr *stored)
{
    uint64_t offset = record_next_number(stored->words);
    if (stored->input_count != 1)
        return FAIL_NULL(EINVAL, "a malformed excerpt");
    return expr_excerpt(stored->inputs[0], offset, record_next_number(stored->words));
}

const struct expr_kind excerpt_kind = {"excerpt", read_excerpt, NULL, describe_excerpt,
                                       restore_excerpt};

struct expr *expr_excerpt(struct expr *whole, uint64_t offset, uint64_t size)
{
    if (offset > expr_size(whole) || size > expr_size(whole) - offset)
        return FAIL_NULL(EINVAL, "an excerpt reaches past the end of its input");
    struct expr *expr =
        expr_new((struct expr_recipe){&excerpt_kind, sizeof(struct excerpt_expr), size, &whole, 1});
    if (expr)
        ((struct excerpt_expr *)expr)->offset = offset;
    return expr;
}
