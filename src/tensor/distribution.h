/*
 * How the values of a tensor are spread. It takes a few MiB, and no result depends on the number of
 * threads. As in measure.h, all covers the finite values, and complex values count by magnitude.
 */
#pragma once

#include "tensor/measure.h"

enum { HISTOGRAM_BINS = 64 };

enum { P0_1, P1, P5, P25, P50, P75, P95, P99, P99_9, PERCENTILES };
/* Each of those, in thousandths. */
extern const unsigned percentile_places[PERCENTILES];

/* Bins of equal width. It has none if no value is finite. */
struct histogram {
    double low, high;
    size_t bins;
    uint64_t counts[HISTOGRAM_BINS];
};

struct distribution {
    struct stats stats;
    double kurtosis; /* 0 for a normal distribution; NaN if all values are the same */
    /*
     * As numpy.percentile. In a large tensor of more than 16 bits, or of ggml's blocks, each value
     * is first rounded by up to 0.4% of its distance from the point of the range nearest to zero.
     */
    double percentiles[PERCENTILES];
    struct histogram whole; /* from the least value to the greatest, in HISTOGRAM_BINS bins */
    struct histogram bulk;  /* of those rounded values, from about P0_1 to about P99_9 */
};

/* The dtype has passed measure_check_dtype(). */
MUST_CHECK bool measure_distribution(const struct tensor_reader *tensor,
                                     struct distribution *distribution);
/* How many times that reads the tensor, and counts its bytes as progress. */
unsigned distribution_passes(const struct spec *spec);

/* A value that lies this many standard deviations from the mean is pointed out. */
enum { OUTLIER_SIGMAS = 8 };
/* The least or the greatest value, whichever is further from the mean. */
double stats_furthest(const struct stats *stats);
/* Its distance from the mean in standard deviations, or 0 if there is no spread. */
double stats_sigmas(const struct stats *stats, double value);

/* The index of the first element with this value, or UINT64_MAX. NaN finds any NaN or Inf. */
MUST_CHECK bool measure_find(const struct tensor_reader *tensor, double value, uint64_t *index);
