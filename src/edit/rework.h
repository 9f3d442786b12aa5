/*
 * Removing, renaming, adding and tying many tensors at once, by their names, so that one may take
 * the name that another leaves. A tie follows its tensor, and the first tie that outlasts a removed
 * tensor becomes that tensor. Needs the gate.
 */
#pragma once

#include "draft/edits.h"
#include "plan/plan.h"

/* Start with the first three, and zeros. The functions copy their arguments. */
struct rework {
    const struct plan *plan;
    const struct draft *draft;
    struct typed_ties *typed;

    VEC(struct pair) leaving; /* from a name of the plan to its new one, or to NULL */
    struct map by_old_name, by_new_name;
    VEC(struct tensor_value) values;
    struct metadata ties;
    struct arena arena;
};
void rework_free(struct rework *rework);
#define AUTO_REWORK CLEANUP(rework_free)

/* These take a tensor or a tie of the plan. The first word on a name counts. */
MUST_CHECK bool rework_remove(struct rework *rework, const char *name);
MUST_CHECK bool rework_move(struct rework *rework, const char *from, const char *to);

/* A tensor that has this name and stays gets the value, and keeps its ties. */
MUST_CHECK bool rework_put(struct rework *rework, struct tensor_value value);
/* `tensor` is a name that a tensor has afterwards. What has the tie's name now is removed. */
MUST_CHECK bool rework_tie(struct rework *rework, const char *name, const char *tensor);

/* Adds the effects. Refuses what cannot be done. */
MUST_CHECK bool rework_effects(struct rework *rework, struct change *change);
