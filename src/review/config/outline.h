/*
 * A component's structure before the edits and after them. A loader goes by names alone, so this
 * pairs tensors by their names, and not by where their bytes came from.
 */
#pragma once

#include "arch/names.h"
#include "plan/plan.h"
#include "review/moment.h"

/* A name that the source or the plan has, as a tensor or as a tie. */
struct place {
    const char *name;  /* in full, as the plan has it if it does */
    const char *own;   /* that without the component's prefix */
    const char *plain; /* see buf_plain_name() */
    struct scope scope;
    bool is_optional;
    const struct spec *spec[MOMENTS];
    bool is_stored[MOMENTS];      /* and no tie */
    const struct planned *tensor; /* if it is stored afterwards */
    uint32_t outer, inner;        /* the members that it lies in, or NOT_FOUND */
};

/* All the names that agree up to a number, as in model.layers.3.* */
struct member {
    uint32_t stack;
    uint64_t number;
    bool exists[MOMENTS];
    uint32_t origin;      /* the outermost member that its tensors came from, or NOT_FOUND */
    bool has_other_bytes; /* it is its own origin only by its names, so it may be a copy of any */
};

struct numbering {
    uint64_t count, lowest, highest;
};

static inline bool has_gap(struct numbering numbers)
{
    return numbers.highest - numbers.lowest >= numbers.count;
}

/* The members that differ only in their last number, as in model.layers.N.* */
struct stack {
    const char *name; /* in full, with its last dot */
    const char *plain;
    struct scope scope;
    uint32_t parent; /* the member that it lies in, or NOT_FOUND */
    struct numbering numbers[MOMENTS];
    bool is_counted; /* a count of layers in the config speaks for it */
};

struct outline {
    VEC(struct place) places;
    VEC(struct member) members;
    VEC(struct stack) stacks;
    bool has_moved_members;
    struct map place_by_name, member_by_name, stack_by_name;
    struct arena arena;
};

/*
 * Starts from all zeros. `model_type` may be NULL. Unless they are NULL, the tensors of `dense`
 * stand for the source's and the plan's; see recoded.h. Free it either way.
 */
MUST_CHECK bool outline_build(struct outline *outline, const struct plan *plan, const char *prefix,
                              const char *model_type,
                              const struct model *const dense[static MOMENTS]);
void outline_free(struct outline *outline);

/* NULL if there is none at either moment. */
const struct member *outline_member(const struct outline *outline, const struct stack *stack,
                                    uint64_t number);
/* Whether it is or was the last of a stack whose length has changed. That one may be unlike all. */
bool outline_is_at_moved_end(const struct outline *outline, uint32_t member);
/* The member that the tensors of that one came from, or NULL. */
const struct member *outline_origin(const struct outline *outline, const struct stack *stack,
                                    uint64_t number);
