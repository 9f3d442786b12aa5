/* What becomes of the files that are no part of the model. Needs the gate. */
#pragma once

#include "plan/plan.h"
#include "workspace/workspace.h"

/*
 * Moves them, durably, to TARGET.unsaved/, except those that hold nothing of worth. With
 * `source_stays`, that includes a file that is only one of the source's under another name.
 */
MUST_CHECK bool scratch_evacuate(struct workspace *ws, const char *target, bool source_stays);
/* Copies there those that an undo or a redo is about to take away. */
MUST_CHECK bool scratch_rescue(struct workspace *ws, const struct change *undo);
/* Copies there the companions of a plan, for a model that is saved as one file. */
MUST_CHECK bool scratch_keep_companions(struct workspace *ws, const struct plan *plan,
                                        const char *target);
/* Moves the whole stage there, for when it cannot be replayed. */
MUST_CHECK bool scratch_evacuate_stage(struct workspace *ws);

/* Frees them from the source, so that they can outlast it. */
MUST_CHECK bool scratch_flatten(struct workspace *ws);
/*
 * Appends the journal that holds just them, once they are flat; nothing if there are none. `model`
 * is the file that will name the saved model.
 */
MUST_CHECK bool scratch_describe(struct workspace *ws, const char *model, struct buf *records);
