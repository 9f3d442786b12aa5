/* What becomes of the files that are no part of the model. Needs the gate, but not the lock. */
#pragma once

#include "model/workspace.h"

/*
 * Moves them, durably, to TARGET.unsaved/, except those that hold nothing of worth. With
 * `source_stays`, that includes a file that is only one of the source's under another name.
 */
MUST_CHECK bool scratch_evacuate(struct workspace *ws, const char *target, bool source_stays);

/* Moves the whole stage there, for when it cannot be replayed. */
MUST_CHECK bool scratch_evacuate_stage(struct workspace *ws);

/* Frees them from the source, so that they can outlast it. */
MUST_CHECK bool scratch_flatten(struct workspace *ws);
/* Appends the journal that holds just them, once they are flat and synced; nothing if none. */
MUST_CHECK bool scratch_describe(struct workspace *ws, const char *output_model,
                                 struct buf *records);
/* Removes all else from the stage after a commit. */
MUST_CHECK bool scratch_sweep_stage(struct workspace *ws);
