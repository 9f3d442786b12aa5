/* Finding Inf and NaN among floating-point elements. All dtypes here are castable. */
#pragma once

#include <math.h>

#include "tensor/stream.h"

/* From the bits alone, at the speed of reading them. */
bool floats_are_finite(const struct dtype *dtype, const void *data, size_t count);
/* The largest finite value. */
double floats_largest(const struct dtype *dtype);

/* A mask, for one, has had its infinities all along. */
static inline bool value_is_ruined(double after, double before)
{
    return !isfinite(after) && !isnan(before) && after != before;
}

/*
 * Counts the values of `after` that are Inf or NaN and were not so `before`, which counts only if
 * it is not NULL, is castable and has the same shape. Counts the bytes of `after` as progress.
 */
MUST_CHECK bool count_ruined(const struct tensor_reader *after, const struct tensor_reader *before,
                             uint64_t *count);
