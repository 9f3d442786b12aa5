/*
 * A model that has been saved as one file still shows the companions of the folder that it came
 * from, without the edits that it took along. The workspace keeps their stamp for as long as they
 * are known to go with the file, and else has 0. Needs the gate.
 */
#pragma once

#include "review/review.h"

/* Whether they will go with the reviewed plan, once that is saved without them. */
bool old_folder_fits_plan(struct review *review);
