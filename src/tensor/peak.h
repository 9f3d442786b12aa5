/* The largest magnitude in a tensor, found from the bits alone, at the speed of reading them. */
#pragma once

#include "tensor/stream.h"

/*
 * Gives INFINITY if it holds Inf or NaN, and without reading for any dtype but F16, BF16 and F32.
 * Counts the tensor's bytes as progress.
 */
MUST_CHECK bool measure_peak(const struct tensor_reader *tensor, double *peak);
