/* Several tensors' elements combined, whenever they are read. */
#pragma once

#include "expr/expr.h"
#include "tensor/blend.h"

extern const struct expr_kind blended_kind;

/* There is an input for each term. Fails with EINVAL unless all have as many elements. */
MUST_CHECK struct expr *expr_blended(const struct blend *blend, struct expr *const *inputs);
/* The same blend with another first term, whose dtype is then the result's. */
MUST_CHECK struct expr *expr_blended_over(const struct expr *blended, struct expr *first,
                                          const struct dtype *dtype);
