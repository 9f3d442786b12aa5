/* exp() and log() with the same bits on any processor, unlike libm's. */
#pragma once

#include "tensor/operation.h"

static inline double portable(enum operation operation, double x)
{
    double result;
    operate(operation, &dtypes[DTYPE_F64], &result, &(struct op_input){&x}, 1);
    return result;
}
