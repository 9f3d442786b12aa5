/* Floating-point elements as they are, and whether any that were read were Inf or NaN. */
#pragma once

#include "expr/expr.h"

/* The dtype is castable. The journal cannot store the result. */
MUST_CHECK struct expr *expr_watched(struct expr *input, const struct dtype *dtype);
/* False for NULL, and for any other kind of expression. */
bool watched_saw_nonfinite(const struct expr *expr);
