/* exp() and log() with the same bits on any processor, unlike libm's. */
#pragma once

#include "tensor/operation.h"

static inline double portable(enum operation operation, double x)
{
    /* The operations work on whole vectors. */
    double values[8] = {x};
    operate(operation, &dtypes[DTYPE_F64], values, NULL, NULL, 1);
    return values[0];
}
