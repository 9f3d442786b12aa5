/* Dropping staged edits. Takes the locks that it needs. */
#pragma once

#include "draft/restore.h"
#include "edit/choice.h"

/* All zeros is an empty one. */
struct discard_result {
    struct restoration names;
    struct source *source; /* a reference to what they were restored from */
    struct arena arena;
};
void discard_result_free(struct discard_result *result);

/*
 * Restores the tensors whose name is chosen, now or in the source, as one step. If everything is
 * chosen, the history goes too, and scratch files go to TARGET.unsaved/.
 */
MUST_CHECK bool discard_edits(struct workspace *ws, const struct choice *choice,
                              struct discard_result *result);
