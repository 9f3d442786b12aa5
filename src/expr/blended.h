/* Several tensors' elements combined, whenever they are read. */
#pragma once

#include "expr/expr.h"
#include "tensor/blend.h"

extern const struct bytes_kind blended_kind;

/* There is an input for each term. Fails with EINVAL unless all have as many elements. */
MUST_CHECK struct bytes *bytes_blended(const struct blend *blend, struct bytes *const *inputs);
/* The same blend with another first term, whose dtype is then the result's. */
MUST_CHECK struct bytes *bytes_blended_over(const struct bytes *blended, struct bytes *first,
                                            const struct dtype *dtype);
