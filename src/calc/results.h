/*
 * Reductions and products, which are computed while staging. The results of one *round* over all
 * tensors share a staged file, so they can be read only in the next. Needs the gate.
 */
#pragma once

#include "calc/array.h"
#include "edit/copies.h"
#include "tensor/reduction.h"

/* All zeros is one that is still to be computed. Its owner drops the reference to `bytes`. */
struct result {
    enum { RESULT_UNSEEN, RESULT_AWAITED, RESULT_WRITTEN, RESULT_NUMBER, RESULT_BYTES } state;
    double number;
    uint64_t offset, size;
    struct expr *bytes;
};

/* Start with the workspace in the intake of `copies`, and zeros. */
struct rounds {
    struct copies copies;
    VEC(struct result *) written;
    uint64_t work; /* the bytes to read for all the results that were ever asked for */
};
MUST_CHECK bool rounds_end_one(struct rounds *rounds);
void rounds_free(struct rounds *rounds);

/* Where a part of the formula keeps its result: for this tensor, or for all if it is the same. */
struct site {
    struct arrays *arrays;
    struct rounds *rounds;
    struct result *own, *shared;
};

#define ALL_AXES SIZE_MAX

/* These two give a pending array until the result is there. They take NULL as array.h does. */
MUST_CHECK const struct array *array_reduce(struct site site, enum reduction_rule rule,
                                            const struct array *array, size_t axis,
                                            bool keeps_axes);
/* NumPy's `@`. Fails with EINVAL unless the shapes fit, and one is thin. */
MUST_CHECK const struct array *array_product(struct site site, const struct array *left,
                                             const struct array *right);
