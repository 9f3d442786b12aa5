/*
 * The elements of a tensor that a selector names. However many stages the selector has, they come
 * to a list of indices for each axis of the tensor, and at most one transposition after that.
 */
#pragma once

#include "tensor/spec.h"

/* `count` indices, which is never 0. With a single one, `step` is 1. */
struct index_run {
    uint64_t first, count;
    int64_t step;
};

struct axis_choice {
    const struct index_run *runs;
    size_t run_count;
    uint64_t count; /* of all runs together */
};

struct slice {
    const struct spec *whole;
    const struct axis_choice *axes; /* one for each of its axes */
    /* Unless these are 0, what the axes choose are matrices of this size, to be transposed. */
    uint64_t rows, columns;
    struct spec part; /* it need not fill whole bytes, but its number of bits fits in 64 */
};

/*
 * A NULL `selector` takes all of the tensor. The result points to `whole` and into `arena`. Fails
 * with EINVAL if the selector is malformed or does not fit, and with ENOTSUP for an unknown dtype.
 */
MUST_CHECK bool slice_make(struct slice *slice, const struct spec *whole, const char *selector,
                           struct arena *arena);

static inline uint64_t run_index(const struct index_run *run, uint64_t position)
{
    return run->first + position * (uint64_t)run->step;
}

bool slice_takes_axis_whole(const struct slice *slice, size_t axis);

/*
 * Calls `visit` for each stretch of neighbouring elements that the axes choose, in the order that
 * they have before the transposition. `first` counts elements of the whole tensor.
 */
typedef bool stretch_visitor(void *context, uint64_t first, uint64_t count);
MUST_CHECK bool slice_walk(const struct slice *slice, stretch_visitor *visit, void *context);
