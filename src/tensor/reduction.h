/* Sums and extremes along an axis, in F64, over parts that follow from the shape alone. */
#pragma once

#include "tensor/stream.h"

enum reduction_rule { REDUCE_SUM, REDUCE_MEAN, REDUCE_NORM, REDUCE_RMS, REDUCE_MIN, REDUCE_MAX };

/* Of the middle axis of [outer, length, inner], none of which is 0. */
struct reduction {
    enum reduction_rule rule;
    uint64_t outer, length, inner;
    const struct dtype *from; /* passes dtype_is_operand() */
    const struct dtype *to;   /* F32 or F64 */
};

/* Writes the results in order, on this thread. Counts the bytes that it reads as progress. */
MUST_CHECK bool reduce(const struct reduction *reduction, const struct byte_reader *values,
                       const struct byte_writer *results);
