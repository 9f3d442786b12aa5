/*
 * ggml's block types, in which a run of values along the last axis shares its scales. The bytes and
 * the values are libggml's, on any processor. Counts are in values, and fill whole blocks.
 */
#pragma once

#include "tensor/dtype.h"

#define ENCODABLE_BLOCKS "Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, Q4_K, Q5_K or Q6_K"

/* Every block divides this. */
enum { LARGEST_BLOCK = 256 };

/* Both are false for a plain dtype. */
bool blocks_can_decode(const struct dtype *dtype);
bool blocks_can_encode(const struct dtype *dtype);

/* For an edit of single values. Refuses a tensor of blocks, and names the way on. */
MUST_CHECK bool blocks_check_absent(const struct dtype *dtype, const char *name);

void blocks_decode(const struct dtype *dtype, const void *data, size_t count, float *values);
/* Fails with EDOM for NaN, Inf, and values so large that a scale would overflow. */
MUST_CHECK bool blocks_encode(const struct dtype *dtype, const float *values, size_t count,
                              void *data);
/* The magnitude below which a block's scale is too small for its F16. */
float blocks_least_peak(const struct dtype *dtype);
