/* Matrices that lie one after the other, each transposed. */
#pragma once

#include "expr/expr.h"

extern const struct expr_kind transposed_kind;

/* The size of each matrix in the input, and the bytes of an element: 1, 2, 4 or 8. */
struct matrix_size {
    uint64_t rows, columns, width;
};

MUST_CHECK struct expr *expr_transposed(struct expr *input, struct matrix_size matrix);
/* If `expr`, as matrices of this size, are a transposition: its input, without a reference. */
struct expr *expr_untransposed(const struct expr *expr, struct matrix_size matrix);
