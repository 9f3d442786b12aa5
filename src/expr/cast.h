/* Floating-point elements in another dtype, converted whenever they are read. */
#pragma once

#include "expr/expr.h"

extern const struct bytes_kind cast_kind;

/* Fails with EINVAL unless both dtypes can be cast and `input` holds whole elements. */
MUST_CHECK struct bytes *bytes_cast(struct bytes *input, const struct dtype *from,
                                    const struct dtype *to);
