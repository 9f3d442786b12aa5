/* Matrices of doubles in memory, for the thin sides of a factorisation. */
#pragma once

#include "base/mem.h"

/* Both extents are filled up with zeros to a multiple of this. */
enum { DOUBLES_STEP = 8 };

struct doubles {
    size_t rows, columns;
    double values[]; /* row by row */
};

/* All zeros. The caller frees it, and likewise a product. */
MUST_CHECK struct doubles *doubles_new(size_t rows, size_t columns);

static inline double *doubles_row(const struct doubles *matrix, size_t row)
{
    return (double *)matrix->values + row * matrix->columns;
}

/* These take NULL too, and then fail with the last error. Any processor gives the same bits. */
MUST_CHECK struct doubles *doubles_product(const struct doubles *left, const struct doubles *right);
/* The transposition of a matrix, times that matrix. */
MUST_CHECK struct doubles *doubles_gram(const struct doubles *matrix);
