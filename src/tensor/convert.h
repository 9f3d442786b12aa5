/*
 * The one place where bits become values and values become bits. Every processor gives the same
 * bits. Data needs no alignment. Counts are in
 * elements; for F4, whose first element is in a byte's low half, data starts on a whole byte.
 */
#pragma once

#include "tensor/dtype.h"

/* Fails with ENOTSUP, saying why, for F6 and for unknown dtypes. */
MUST_CHECK bool convert_check_decodable(const struct dtype *dtype);

/* Exactly, for a floating-point dtype of at most 32 bits. */
void decode_f32(const struct dtype *dtype, const void *data, size_t count, float *values);
/* For any decodable dtype. C64 gives two values an element, and BOOL gives 0 or 1. */
void decode_f64(const struct dtype *dtype, const void *data, size_t count, double *values);

/* Whether `stfs cast` converts from and to it: F64, F32, F16, BF16 and the F8 types. */
bool convert_is_castable(const struct dtype *dtype);
/* Whether some finite value of `from` is out of the range of `to`. */
bool convert_can_overflow(const struct dtype *from, const struct dtype *to);

/*
 * Between any two decodable floating-point dtypes, rounding once, to nearest even. Returns how many
 * finite values were out of range; they become Inf, or NaN where there is none, or the largest
 * value where there is neither.
 */
uint64_t convert_floats(const struct dtype *from, const void *data, const struct dtype *to,
                        void *converted, size_t count);

/* For tests: whether to use AVX2 where the processor has it, as is the default. */
void convert_use_vectors(bool enabled);
