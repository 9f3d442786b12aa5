/* The tensors, or the parts of them, that get a formula's value. Needs the gate. */
#pragma once

#include "edit/choice.h"
#include "tensor/slice.h"

struct subject {
    struct planned *tensor;
    const char *selector; /* NULL for all of it */
    struct slice slice;
    uint64_t layer, layers; /* the second is 0 if it is in no layer */

    struct result *results;
    struct expr *before, *after; /* of the part; each has a reference */
    const char *notes;
};

/* Start with zeros. */
struct subjects {
    VEC(struct subject) list; /* in the order of the plan */
    size_t left_alone;        /* chosen, but empty or not of floating-point values */
    struct arena arena;
};
void subjects_free(struct subjects *subjects);

/* Each GLOB may end with a selector. `roles` are the plan's. Refuses what is quantised. */
MUST_CHECK bool subjects_choose(struct subjects *subjects, struct plan *plan,
                                const struct named_spec *roles, const struct draft *draft,
                                const struct choice *choice);
/* Fills in `layer` and `layers`. */
MUST_CHECK bool subjects_find_layers(struct subjects *subjects, const struct plan *plan);
