/* All that a plan needs of the directory, copied in one go under the lock. Private to the plan. */
#pragma once

#include "draft/plan.h"
#include "draft/slot.h"

/* A NAME.bin that is a symlink. */
struct census_tie {
    const char *path;
    struct face face;
    const char *data_path; /* of the NAME.bin that it leads to, or NULL if it dangles */
};

struct census {
    VEC(struct slot) slots;
    VEC(struct census_tie) ties;
    /* For each component: FACE_NONE if it has been removed. Their bytes are held. */
    VEC(struct face) metadata;
    bool has_folders;
};

/* Also gives the plan its source, its scratch files, and the problems that take no reading. */
MUST_CHECK bool census_take(struct census *census, struct plan *plan, struct draft *draft);
void census_free(struct census *census);

/* plan_metadata.c: fills in the metadata and the ties of a plan that has its tensors. */
MUST_CHECK bool plan_metadata(struct plan *plan, const struct census *census);
