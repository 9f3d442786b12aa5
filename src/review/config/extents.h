/* The sizes that a component's tensors have, before the edits and after them. */
#pragma once

#include "review/config/fit.h"
#include "review/config/ratios.h"

/* An axis of a tensor, or the count of a stack. */
struct extent {
    const char *name, *own, *plain; /* as for a place */
    bool is_stack;
    bool is_counted; /* as for the stack */
    size_t axis, rank;
    struct scope scope;
    struct shift shift;
};

typedef bool extent_visitor(void *context, const struct extent *extent);
/* Visits those that exist at both moments: first the stacks, and then the axes. */
MUST_CHECK bool extents_visit(const struct fit *fit, extent_visitor *visit, void *context);

/* A clause such as "lm_head.weight has 5 rows". */
MUST_CHECK const char *extent_describe(const struct extent *extent, struct arena *arena);
