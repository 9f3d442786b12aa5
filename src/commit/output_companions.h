/* The part of a commit that is not weights. */
#pragma once

#include "commit/new_folder.h"
#include "layout/layout.h"
#include "plan/files.h"
#include "review/carrying.h"
#include "swap/swap.h"

struct companion_output {
    const struct plan *plan;
    struct companions *companions;
    struct access access; /* a new file is no more public than the model */
};

/* In place: the plan's files become the first of the swap, and are then written for it. */
MUST_CHECK bool companions_list_changes(const struct plan *plan, struct swap *swap);
MUST_CHECK bool companions_write_changes(struct companion_output output, const struct swap *swap);
/* Names the weights beside the model, such as a projector, that an output of one file lacks. */
MUST_CHECK bool companions_report_other_weights(struct companions *companions);

/* Writes the carried and the edited ones into a new folder, and leaves the weights' names free. */
MUST_CHECK bool companions_write_all(const struct layout *layout, const carried_list *carried,
                                     struct new_folder *folder);
