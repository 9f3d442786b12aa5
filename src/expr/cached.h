/*
 * A few blocks of floats that expressions have worked out, kept so that a run of small reads need
 * not work them out again. Its memory is bounded, whatever the model's size.
 */
#pragma once

#include "expr/expr.h"

struct cached {
    uint64_t serial; /* of its expression */
    size_t count;
    atomic_uint references;
    float *values;
};

/* NULL if the expression has none. */
struct cached *cached_find(const struct expr *expr);
/* Zeros, which the caller fills in and then shares. */
MUST_CHECK struct cached *cached_new(const struct expr *expr, size_t count);
void cached_share(struct cached *cached);
/* Takes NULL too. */
void cached_release(struct cached *cached);

static inline void cached_release_pointee(struct cached **cached)
{
    cached_release(*cached);
}
#define AUTO_CACHED CLEANUP(cached_release_pointee)
