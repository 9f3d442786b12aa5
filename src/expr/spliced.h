/* A tensor with other values in one of its parts. Making it reads nothing. */
#pragma once

#include "expr/part.h"

/* Fails with EINVAL if the slice takes an element twice, or has too many pieces. */
MUST_CHECK bool splice_check(const struct slice *slice);
/* `values` are laid out as the part is, which is not empty. Each element has bytes of its own. */
MUST_CHECK struct expr *expr_spliced(const struct part *part, struct expr *values);
