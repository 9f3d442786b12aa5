/* Values in another dtype, where either may be one of ggml's block types. */
#pragma once

#include "expr/expr.h"

extern const struct expr_kind recoded_kind;

/*
 * Between castable dtypes and block types. Fails with ENOTSUP for one that stfs cannot decode or
 * encode, and with EINVAL unless the values fill whole blocks of both.
 *
 * Unlike a cast, it gives no value that has lost its meaning. A read fails with EDOM for a value
 * that overflows, for NaN or Inf that would go into a block, and for a tensor whose values are all
 * too small for a block's scale. The message has the tensor's `name`, unless that is NULL.
 */
MUST_CHECK struct expr *expr_recoded(struct expr *input, const struct dtype *from,
                                     const struct dtype *to, const char *name);
/* The same where `to` has blocks. Otherwise it is as expr_cast(), so an overflow gives Inf. */
MUST_CHECK struct expr *expr_cast_any(struct expr *input, const struct dtype *from,
                                      const struct dtype *to);
