/* The expressions that have no inputs. */
#pragma once

#include "expr/expr.h"

extern const struct expr_kind source_tensor_kind, text_kind;

/* A tensor of a source, which it keeps open. */
MUST_CHECK struct expr *expr_of_tensor(struct source *source, const struct tensor *tensor);
/* The tensor of `source` that an expression is, or NULL. */
const struct tensor *expr_as_tensor(const struct expr *expr, const struct source *source);
/* Whether two expressions are one, or are the same tensor of a source. */
bool expr_is_same(const struct expr *a, const struct expr *b);
struct span span_of_tensor(const struct source *source, const struct tensor *tensor,
                           uint64_t offset, uint64_t size);

/* A copy of a text without NULs. Fails if an append to it has. */
MUST_CHECK struct expr *expr_of_text(struct buf *text);

/* A file of the user's own, opened for each read. The journal cannot store it. */
MUST_CHECK struct expr *expr_of_file(const char *path, uint64_t size);
/* Its path, or NULL for any other expression. */
const char *expr_as_file(const struct expr *expr);
