/* Recovering from a commit in place that was cut off. overwrite.h has the invariants. */
#pragma once

#include "stage/stage.h"

/* Finishes or drops the one that the stage has a note of, if any. Needs the model's lock. */
MUST_CHECK bool cut_off_recover(struct stage *stage, const char *anchor);

/*
 * The same for those who have not opened the model's own stage: looks for it in its usual places,
 * and in `stage_parent` unless that is NULL. Reports a failure, which leaves the files marked.
 */
void cut_off_recover_model(const char *model, const char *stage_parent);
