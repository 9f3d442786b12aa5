/* The part of a commit that is not weights. */
#pragma once

#include "commit/new_folder.h"
#include "draft/plan_files.h"
#include "store/swap.h"

struct companion_output {
    const struct plan *plan;
    struct companions *companions;
    struct access access; /* a new file is no more public than the model */
};

/* In place: the plan's files become the first of the swap, and are then written for it. */
MUST_CHECK bool companions_list_changes(const struct plan *plan, struct swap *swap);
MUST_CHECK bool companions_write_changes(struct companion_output output, const struct swap *swap);
/* Names the other copies of the weights that a commit in place has left behind. */
MUST_CHECK bool companions_report_stale(struct companions *companions);
/* Names the weights beside the model, such as a projector, that an output of one file lacks. */
MUST_CHECK bool companions_report_other_weights(struct companions *companions);

/* Writes them all into a new folder that has its weights, and names what is left out. */
MUST_CHECK bool companions_write_all(const struct plan *plan, struct new_folder *folder);
