/* One component of a plan as a model that stands alone, for a transform to work on. */
#pragma once

#include "plan/plan.h"

/*
 * Its names lack the prefix, and the `offset` of each tensor is its position. Each has all of an
 * expression that the journal can store, and that is held. It lasts no longer than the plan.
 */
struct component_model {
    struct model model;
    const char *prefix;
    VEC(const struct planned *) planned; /* for each tensor */
};

/* Starts from all zeros. Fails with EINVAL if a tensor has a problem. Free it either way. */
MUST_CHECK bool component_model_build(struct component_model *view, const struct plan *plan,
                                      size_t component);
void component_model_free(struct component_model *view);
#define AUTO_COMPONENT_MODEL CLEANUP(component_model_free)
