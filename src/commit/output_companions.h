/* The part of a commit that is not weights. */
#pragma once

#include "commit/new_folder.h"
#include "plan/files.h"
#include "review/carrying.h"
#include "swap/swap.h"

/* In place: the plan's files become the first of the swap, and are then written for it. */
MUST_CHECK bool companions_list_changes(const struct plan *plan, struct swap *swap);
MUST_CHECK bool companions_write_changes(const struct writing *writing, const struct swap *swap);
/* Names the weights beside the model, such as a projector, that an output of one file lacks. */
MUST_CHECK bool companions_report_other_weights(struct companions *companions);

/* Writes the carried and the edited ones into a new folder, and leaves the weights' names free. */
MUST_CHECK bool companions_write_all(struct new_folder *folder, const carried_list *carried);
