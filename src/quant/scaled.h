/* The dense values of a quantised weight, worked out from its codes and scales at each read. */
#pragma once

#include "quant/group.h"

extern const struct expr_kind scaled_kind;

/*
 * The group's matrices, in the dtype of its spec and before any transposition. Its tensors'
 * expressions are the inputs. Fails with EINVAL unless its planes cover the matrices.
 */
MUST_CHECK struct expr *expr_scaled(const struct group *group);
/* NULL for an expression of any other kind. */
const struct group *expr_as_scaled(const struct expr *expr);
