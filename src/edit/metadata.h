/* A step's edits to `__metadata__.json`, or to those of a pipeline. Needs the gate. */
#pragma once

#include "edit/files.h"
#include "plan/plan.h"

/* Fails with EINVAL, naming the cause, if one of the files cannot be read. */
MUST_CHECK bool metadata_check_sound(const struct plan *plan);

/*
 * Adds the effects that give the keys these values, in the form that the plan has them. A NULL
 * value removes its key. None of the keys may be a tie.
 */
MUST_CHECK bool metadata_stage(struct edited_files *files, const struct plan *plan,
                               const struct metadata *edits);
