/* Noticing that another program has changed a source under a mount. */
#pragma once

#include "format/source.h"

/* Fails if any of the model's names now leads to another file, or to a changed one. */
MUST_CHECK bool source_check_in_place(const struct source *source);

/*
 * Fails with ESTALE only if they lead to other files, as after a commit. What was read from the
 * model's folder before this passes is of the same version as the weights.
 */
MUST_CHECK bool source_check_current(const struct source *source);

/* Takes the files' present ctimes for harmless: once opened, and after stfs itself linked them. */
MUST_CHECK bool source_mark_unchanged(struct source *source);
