/* All that a plan needs of the directory, copied in one go under the lock. Private to the plan. */
#pragma once

#include "draft/slot.h"
#include "plan/plan.h"

/* A NAME.bin that is a symlink. */
struct copied_tie {
    const char *path;
    struct face face;
    const char *data_path; /* of the NAME.bin that it leads to, or NULL if it dangles */
};

struct tree_copy {
    VEC(struct slot) slots;
    VEC(struct copied_tie) ties;
    /* For each component: FACE_NONE if it has been removed. Their bytes are held. */
    VEC(struct face) metadata;
    bool has_folders;
};

/* Also gives the plan its source, its scratch files, and the problems that take no reading. */
MUST_CHECK bool tree_copy_take(struct tree_copy *copy, struct plan *plan, struct draft *draft);
void tree_copy_free(struct tree_copy *copy);

/* metadata.c: fills in the metadata and the ties of a plan that has its tensors. */
MUST_CHECK bool plan_metadata(struct plan *plan, const struct tree_copy *copy);
