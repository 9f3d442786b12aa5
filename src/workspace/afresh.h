/* Ending all edits and their history, which are saved or unwanted. Needs the gate. */
#pragma once

#include "workspace/workspace.h"

/* Shows the source as it is. Scratch files go to TARGET.unsaved/. */
MUST_CHECK bool afresh_discard(struct workspace *ws);

struct saved_model {
    struct source *source;
    const char *output;   /* if set, commits go here from now on */
    bool fits_old_folder; /* see review/old_folder.h */
};
/* Shows the model that a commit has written. */
MUST_CHECK bool afresh_show_saved(struct workspace *ws, struct saved_model saved);
/* After a commit to a place that the stage knew nothing of: drops it, for one beside that place. */
MUST_CHECK bool afresh_leave_stage(struct workspace *ws);
