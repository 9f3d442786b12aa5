/* How much of a change outlasts rounding: the change that is stored, projected on the one meant. */
#pragma once

#include "expr/expr.h"

#define LEAST_KEPT 0.5

struct typed_bytes {
    struct expr *bytes;
    const struct dtype *dtype;
};

struct value_change {
    struct typed_bytes before, after;
};

/* Estimates the share from samples. It is NAN if nothing was to change. All four have one count. */
MUST_CHECK bool kept_of_tensor(struct value_change meant, struct value_change stored, double *kept);

struct changed_tensors {
    size_t count;
    /* The number of values of the tensor at that position, or 0 if it does not count. */
    uint64_t (*size)(const void *context, size_t position);
    bool (*measure)(const void *context, size_t position, double *kept);
    const void *context;
};

/* The mean over a sample of the tensors. It is 1 if none changes. */
MUST_CHECK bool kept_of_model(struct changed_tensors tensors, double *mean);
