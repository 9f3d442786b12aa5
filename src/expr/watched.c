#include "expr/watched.h"

#include "expr/elements.h"
#include "tensor/ruin.h"

struct watched_expr {
    struct expr expr;
    const struct dtype *dtype;
    atomic_bool saw_nonfinite;
};

static bool read_elements(const struct expr *expr, char *data, uint64_t first, size_t count)
{
    struct watched_expr *self = (struct watched_expr *)expr;
    if (!expr_read(expr->inputs[0], data, count * expr->width, first * expr->width))
        return false;
    if (!floats_are_finite(self->dtype, data, count))
        self->saw_nonfinite = true;
    return true;
}

static const struct expr_kind watched_kind = {"watched", read_by_elements,
                                              .read_elements = read_elements};

struct expr *expr_watched(struct expr *input, const struct dtype *dtype)
{
    struct expr *expr =
        expr_new((struct expr_recipe){&watched_kind, sizeof(struct watched_expr), expr_size(input),
                                      &input, 1, dtype_width(dtype)});
    if (expr)
        ((struct watched_expr *)expr)->dtype = dtype;
    return expr;
}

bool watched_saw_nonfinite(const struct expr *expr)
{
    return expr && expr->kind == &watched_kind &&
           ((const struct watched_expr *)expr)->saw_nonfinite;
}
