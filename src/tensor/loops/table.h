/* All loops, as the initialiser of a `struct inner_loops`. */
#pragma once

#include "tensor/loops/fit.h"
#include "tensor/loops/scaled.h"
#include "tensor/loops/sums.h"

#define ALL_LOOPS                                                                           \
    {                                                                                       \
        decode_floats, decode_doubles, convert, count_extremes, sum_values, sum_deviations, \
            sum_pairs, unpack_nibbles, decode_scaled_run, &fitter                           \
    }
