/* Parts of tensors as expressions. Making one reads nothing. */
#pragma once

#include "expr/expr.h"
#include "tensor/slice.h"

struct part {
    struct expr *tensor;
    struct slice slice;
};

/*
 * Parts of one dtype, joined along `axis`; their other axes agree. Fails with EINVAL unless the
 * result fills whole bytes, or if it would take a guess at how the dtype is packed.
 */
MUST_CHECK struct expr *expr_of_parts(const struct part *parts, size_t count, size_t axis);
/* Fails as that would for this part alone. */
MUST_CHECK bool part_check(const struct slice *slice);

/*
 * Whether the axes of a slice that is not empty take whole bytes only, and leave them in order.
 * If not, its elements must be spread to be moved.
 */
bool part_keeps_bytes_whole(const struct slice *slice);
