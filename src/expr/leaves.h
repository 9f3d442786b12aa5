/* Small expressions that have no inputs. */
#pragma once

#include "expr/expr.h"

extern const struct expr_kind text_kind, zeros_kind;

MUST_CHECK struct expr *expr_zeros(uint64_t size);

/* A copy of a text without NULs. Fails if an append to it has. */
MUST_CHECK struct expr *expr_of_text(struct buf *text);

/* A file of the user's own, opened for each read. The journal cannot store it. */
MUST_CHECK struct expr *expr_of_file(const char *path, uint64_t size);
/* Its path, or NULL for any other expression. */
const char *expr_as_file(const struct expr *expr);
