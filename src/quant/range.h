/* Finding values that are too large for F16. No other dense dtype is narrow enough for that. */
#pragma once

#include "expr/expr.h"

/*
 * For the expression of a dequantised tensor. Reads the scales, and the codes only where those
 * allow such a value. It remembers the answer, so only one thread at a time may ask.
 */
MUST_CHECK bool range_is_passed(const struct expr *expr, bool *is_passed);
