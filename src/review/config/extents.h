/* The sizes that a component's tensors have, before the edits and after them. */
#pragma once

#include "review/config/fit.h"
#include "review/config/ratios.h"

/* An axis of a tensor, or the count of a stack. */
struct extent {
    size_t next; /* where extent_next() goes on, among the stacks and then the places */
    const char *name, *own, *plain; /* as for a place */
    struct scope scope;
    struct shift shift;
    size_t axis, rank;
    bool is_stack;
    bool is_counted; /* as for the stack */
};

/* Steps from all zeros through those that exist at both moments: the stacks, and then the axes. */
bool extent_next(const struct fit *fit, struct extent *extent);
#define EXTENT_EACH(extent, fit) \
    for (struct extent * (extent) = &(struct extent){0}; extent_next(fit, extent);)

/* A clause such as "lm_head.weight has 5 rows". */
MUST_CHECK const char *extent_describe(const struct extent *extent, struct arena *arena);
