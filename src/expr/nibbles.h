/* Values of four bits, the low half of a byte first, with a byte each and back again. */
#pragma once

#include "expr/expr.h"

extern const struct bytes_kind spread_kind, packed_kind;

MUST_CHECK struct bytes *bytes_spread(struct bytes *input);
/* The input has an even size. */
MUST_CHECK struct bytes *bytes_packed(struct bytes *input);
