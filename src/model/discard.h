/* Dropping staged edits. These take the locks that they need. */
#pragma once

#include "model/workspace.h"

/* Every edit. Scratch files are no edits of the model, so they go to TARGET.unsaved/. */
MUST_CHECK bool discard_all(struct workspace *ws);

/* Restores the tensors whose name matches, now or in the source. ENOENT if a glob finds none. */
MUST_CHECK bool discard_matching(struct workspace *ws, const string_list *globs);
