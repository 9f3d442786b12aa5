/* The files beside TARGET as a merge sees them, and its edits to them. */
#pragma once

#include "merge/merging.h"

/* Whether TARGET lies in a model folder, and is saved with it. */
MUST_CHECK bool target_saves_files(struct merging *merging, bool *saves);
/* With its staged edits. Leaves `text` without data if there is no such file. */
MUST_CHECK bool target_read(struct merging *merging, const char *path, struct buf *text);
/* Adds to the merge's change. A `text` without data removes the file. */
MUST_CHECK bool target_write(struct merging *merging, const char *path, const struct buf *text);
