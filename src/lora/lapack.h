/* Factorising small square matrices. LAPACK is loaded on demand, so other commands start without.
 */
#pragma once

#include "tensor/doubles.h"

/* Call it before the others, on one thread. */
MUST_CHECK bool lapack_load(void);

/* Turns a positive definite matrix into the upper triangle R of which it is Rᵀ R. */
MUST_CHECK bool lapack_cholesky(struct doubles *matrix);
MUST_CHECK bool lapack_invert_triangle(struct doubles *upper);
/* Turns a symmetric matrix into its eigenvectors, one in each row, by rising `values`. */
MUST_CHECK bool lapack_eigenvectors(struct doubles *matrix, double *values);
