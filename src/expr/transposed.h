/* Matrices that lie one after the other, each transposed. */
#pragma once

#include "expr/expr.h"

extern const struct bytes_kind transposed_kind;

/* The size of each matrix in the input, and the bytes of an element: 1, 2, 4 or 8. */
struct matrix_size {
    uint64_t rows, columns, width;
};

MUST_CHECK struct bytes *bytes_transposed(struct bytes *input, struct matrix_size matrix);
/* If `bytes`, as matrices of this size, are a transposition: its input, without a reference. */
struct bytes *bytes_untransposed(const struct bytes *bytes, struct matrix_size matrix);
