/*
 * The inner loops, as this processor runs them fastest. Private to this layer.
 *
 * Each takes as many leading elements as suits it, perhaps none, and returns how many. The caller
 * does the rest, one at a time. Every processor gives the same bits.
 */
#pragma once

#include "tensor/scaled.h"

struct value_sums {
    double min, max, sum, squares;
    uint64_t zeros;
};

struct deviation_sums {
    double sum, squares;
};

struct pair_sums {
    double aa, bb, ab;
    double gap_squares, max_gap; /* of |b - a| */
};

struct extremes {
    uint64_t zeros, infinite;
    uint64_t tiny;  /* not zero, but of a magnitude up to some limit */
    uint64_t large; /* of a magnitude above another, or NaN */
};

struct inner_loops {
    size_t (*decode_f32)(const struct dtype *dtype, const void *data, size_t count, float *values);
    size_t (*decode_f64)(const struct dtype *dtype, const void *data, size_t count, double *values);
    /* Adds to `overflowed`. */
    size_t (*convert)(const struct dtype *from, const void *data, const struct dtype *to,
                      void *converted, size_t count, uint64_t *overflowed);
    /* Sets `found` if it takes any. */
    size_t (*count_extremes)(const struct dtype *dtype, const void *data, size_t count, float limit,
                             float upper_limit, struct extremes *found);

    /* These set their sums. A NaN or an Inf among the values shows in the sums of squares. */
    size_t (*sum_values)(const double *values, size_t count, struct value_sums *sums);
    size_t (*sum_deviations)(const double *values, size_t count, double centre,
                             struct deviation_sums *sums);
    size_t (*sum_pairs)(const double *a, const double *b, size_t count, struct pair_sums *sums);

    size_t (*unpack_nibbles)(const uint8_t *stream, enum field_order order, size_t count,
                             uint8_t *fields);
    size_t (*decode_scaled)(const struct scaled_run *run, const struct dtype *to, void *data);
    const struct fitter *fitter; /* see fit.h */
};

extern const struct inner_loops plain_loops, wide_loops;

/* Whether the processor has AVX2, F16C and FMA, and convert_use_vectors() lets them be used. */
bool vectors_are_wide(void);
const struct inner_loops *inner_loops(void);
