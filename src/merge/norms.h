/* The lengths of a matrix's rows or columns, which DoRA divides by. */
#pragma once

#include "expr/expr.h"
#include "tensor/product.h"

/* `matrix` holds F32 values, whose bytes count as progress. The caller frees the result. */
MUST_CHECK double *measure_norms(struct expr *matrix, uint64_t columns, enum gain_axis axis);
