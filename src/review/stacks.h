/* A stack is the tensors whose names agree up to their first number, as in model.layers.N.* */
#pragma once

#include "draft/plan.h"

struct numbering {
    uint64_t count, lowest, highest;
};

struct stack {
    const char *prefix;
    struct numbering before, after; /* in the source, and in the plan */
};

struct stacks {
    VEC(struct stack) list;
    struct map by_prefix, layers_before, layers_after;
    struct arena arena;
};

/* Starts from all zeros. Free it either way. */
MUST_CHECK bool stacks_find(struct stacks *stacks, const struct plan *plan);
void stacks_free(struct stacks *stacks);

/* In the plan. */
bool stacks_have_layer(const struct stacks *stacks, const struct stack *stack, uint64_t number);

static inline bool stack_has_gap(struct numbering numbering)
{
    return numbering.highest - numbering.lowest >= numbering.count;
}
