/* DARE's random choice among the elements in which two tensors differ. */
#pragma once

#include "tensor/stream.h"

/* Keeps each element whose hash, of the seed and its index, is at most `bound`. */
struct drop {
    uint64_t seed;
    uint32_t bound;
};

/* The drop that keeps this share of the elements, which is above 0 and at most 1. */
struct drop drop_keeping(double density, uint64_t seed);
bool drop_keeps(struct drop drop, uint64_t index);
/* Sets the dropped ones to zero. `values` start at element `first`, and have room for whole lanes.
 */
void drop_values(struct drop drop, uint64_t first, size_t count, float *values);

/* What the differences that are kept must be multiplied by to have the L1 norm of all. */
MUST_CHECK bool drop_find_gain(const struct tensor_reader *other, const struct tensor_reader *base,
                               struct drop drop, double *gain);
