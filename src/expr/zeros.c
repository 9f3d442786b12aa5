#include "expr/leaves.h"

static bool read_zeros(const struct expr *expr, void *data, size_t size, uint64_t offset)
{
    memset(data, 0, size);
    return true;
}

static void describe_zeros(const struct expr *expr, struct buf *record)
{
    record_number(record, expr_size(expr));
}

static struct expr *restore_zeros(const struct stored_expr *stored)
{
    uint64_t size = record_next_number(stored->words);
    return size <= INT64_MAX ? expr_zeros(size) : FAIL_NULL(EINVAL, "malformed zeros");
}

const struct expr_kind zeros_kind = {"zeros", read_zeros, NULL, describe_zeros, restore_zeros};

struct expr *expr_zeros(uint64_t size)
{
    return expr_new((struct expr_recipe){&zeros_kind, sizeof(struct expr), size});
}
