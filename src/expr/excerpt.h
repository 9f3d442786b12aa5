/* A stretch of another expression. */
#pragma once

#include "expr/expr.h"

extern const struct expr_kind excerpt_kind;

/* Fails with EINVAL unless the range lies inside `whole`. */
MUST_CHECK struct expr *expr_excerpt(struct expr *whole, uint64_t offset, uint64_t size);
