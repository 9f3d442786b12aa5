/*
 * The loops of statistics. A sum has eight lanes however wide the vectors are, so that no addition
 * waits for the last, and every processor gives the same result.
 */
#pragma once

#include <math.h>

#include "tensor/loops/types.h"

enum { SUM_LANES = 8, SUM_VECTORS = SUM_LANES / DOUBLES };

#define EACH_VECTOR(v) _Pragma("GCC unroll 4") for (size_t v = 0; (v) < SUM_VECTORS; (v)++)

INLINE doubles doubles_at(const double *values, size_t index, size_t vector)
{
    return *(const doubles *)(values + index + vector * DOUBLES);
}

INLINE double total(const doubles *vectors)
{
    double lane[SUM_LANES];
    EACH_VECTOR (v)
        ((doubles *)lane)[v] = vectors[v];
    return ((lane[0] + lane[4]) + (lane[1] + lane[5])) +
           ((lane[2] + lane[6]) + (lane[3] + lane[7]));
}

INLINE double greatest(doubles a, doubles b)
{
    doubles lanes = greater(a, b);
    double most = lanes[0];
    for (size_t i = 1; i < DOUBLES; i++)
        most = lanes[i] > most ? lanes[i] : most;
    return most;
}

LOOP size_t sum_values(const double *values, size_t count, struct value_sums *sums)
{
    doubles sum[SUM_VECTORS] = {0}, squares[SUM_VECTORS] = {0};
    doubles infinity = (doubles){0} + (double)INFINITY;
    doubles min[2] = {infinity, infinity}, max[2] = {-infinity, -infinity};
    longs zeros = {0};
    count -= count % SUM_LANES;
    for (size_t i = 0; i < count; i += SUM_LANES) {
        EACH_VECTOR (v) {
            doubles x = doubles_at(values, i, v);
            min[v % 2] = lesser(min[v % 2], x);
            max[v % 2] = greater(max[v % 2], x);
            sum[v] += x;
            squares[v] += x * x;
            zeros -= (longs)(x == 0);
        }
    }
    *sums = (struct value_sums){-greatest(-min[0], -min[1]), greatest(max[0], max[1]), total(sum),
                                total(squares)};
    for (size_t i = 0; i < DOUBLES; i++)
        sums->zeros += (uint64_t)zeros[i];
    return count;
}

LOOP size_t sum_deviations(const double *values, size_t count, double centre,
                           struct deviation_sums *sums)
{
    doubles sum[SUM_VECTORS] = {0}, squares[SUM_VECTORS] = {0};
    count -= count % SUM_LANES;
    for (size_t i = 0; i < count; i += SUM_LANES) {
        EACH_VECTOR (v) {
            doubles deviation = doubles_at(values, i, v) - centre;
            sum[v] += deviation;
            squares[v] += deviation * deviation;
        }
    }
    *sums = (struct deviation_sums){total(sum), total(squares)};
    return count;
}

LOOP size_t sum_pairs(const double *a, const double *b, size_t count, struct pair_sums *sums)
{
    doubles aa[SUM_VECTORS] = {0}, bb[SUM_VECTORS] = {0}, ab[SUM_VECTORS] = {0};
    doubles gap_squares[SUM_VECTORS] = {0}, max_gap[2] = {0};
    count -= count % SUM_LANES;
    for (size_t i = 0; i < count; i += SUM_LANES) {
        EACH_VECTOR (v) {
            doubles x = doubles_at(a, i, v), y = doubles_at(b, i, v);
            doubles gap = (doubles)((longs)(y - x) & INT64_MAX);
            aa[v] += x * x;
            bb[v] += y * y;
            ab[v] += x * y;
            gap_squares[v] += gap * gap;
            max_gap[v % 2] = greater(max_gap[v % 2], gap);
        }
    }
    *sums = (struct pair_sums){total(aa), total(bb), total(ab), total(gap_squares),
                               greatest(max_gap[0], max_gap[1])};
    return count;
}
