/* Values of four bits, the low half of a byte first, with a byte each and back again. */
#pragma once

#include "expr/expr.h"

extern const struct expr_kind spread_kind, packed_kind;

MUST_CHECK struct expr *expr_spread(struct expr *input);
/* The input has an even size. */
MUST_CHECK struct expr *expr_packed(struct expr *input);
