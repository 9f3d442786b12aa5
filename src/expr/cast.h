/* Floating-point elements in another dtype, converted whenever they are read. */
#pragma once

#include "expr/expr.h"

extern const struct expr_kind cast_kind;

/* Fails with EINVAL unless both dtypes can be cast and `input` holds whole elements. */
MUST_CHECK struct expr *expr_cast(struct expr *input, const struct dtype *from,
                                  const struct dtype *to);
/* The same cast of another input. */
MUST_CHECK struct expr *expr_cast_over(const struct expr *cast, struct expr *input);
