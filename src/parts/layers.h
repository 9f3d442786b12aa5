/* Keeping, repeating and reordering the layers of a stack, also with those of other models. */
#pragma once

#include "parts/layer_settings.h"

/* A LIST, and the model that it is of. */
struct layer_list {
    const char *model; /* NULL for TARGET */
    const char *selector;
};

struct layers_request {
    VEC(struct layer_list) lists;
    const char *dropped; /* a selector, in the place of the lists */
    const char *stack;   /* may be NULL */
};

/* Adds the edits to the step. `result` starts as zeros, and is to be freed either way. */
MUST_CHECK bool layers_restack(struct restacking *result, const struct parts_step *step,
                               const struct layers_request *request);
void restacking_free(struct restacking *restacking);
