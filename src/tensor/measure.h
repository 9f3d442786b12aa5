/* Statistics of one tensor, and the distance between two, in constant memory and in float64. */
#pragma once

#include "tensor/stream.h"

/* All but the counts cover the finite values, or are NaN. Complex values count by magnitude. */
struct stats {
    uint64_t count, zeros, nan, inf;
    double min, max, mean, std, l2;
};

/* As convert_check_decodable(), but the block types that have a decoder pass too. */
MUST_CHECK bool measure_check_dtype(const struct dtype *dtype);

/* Counts its bytes as progress. The dtype has passed that check. */
MUST_CHECK bool measure_stats(const struct tensor_reader *tensor, struct stats *stats);
/* As members of an object. */
void json_put_stats(struct buf *out, const struct stats *stats,
                    void (*put_real)(struct buf *out, const char *key, double value));

/* Over the places where both values are finite; NaN where that leaves it undefined. */
struct distance {
    bool identical;     /* the same dtype and the same bytes; the rest is then left at zero */
    uint64_t nonfinite; /* places where one is NaN or Inf, and the other is not the same */
    double max_abs;     /* max |b - a| */
    double relative_l2; /* |b - a| / |a| */
    double cosine;
};

/*
 * The two have as many elements. Counts the bytes of `a` as progress. If a dtype is not decodable,
 * it tells only whether they are identical.
 */
MUST_CHECK bool measure_distance(const struct tensor_reader *a, const struct tensor_reader *b,
                                 struct distance *distance);
/* The same, for a number that a merge stores: it is rounded as in every release. */
MUST_CHECK bool measure_stored_distance(const struct tensor_reader *a,
                                        const struct tensor_reader *b, struct distance *distance);
