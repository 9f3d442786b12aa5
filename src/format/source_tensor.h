/* A tensor of a source as an expression, which the journal stores by the tensor's name. */
#pragma once

#include "format/source.h"

extern const struct expr_kind source_tensor_kind;

/* It keeps the source open. */
MUST_CHECK struct expr *expr_of_tensor(struct source *source, const struct tensor *tensor);
/* The tensor of `source` that an expression is, or NULL. */
const struct tensor *expr_as_tensor(const struct expr *expr, const struct source *source);
