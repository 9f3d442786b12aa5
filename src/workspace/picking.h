/* Which model of a folder is opened, where edits that are already staged have a say. */
#pragma once

#include "workspace/workspace.h"

/*
 * Loaders prefer a usual checkpoint to a safetensors file of another name, but stfs 0.1.0 did not.
 * If edits are staged for the file that it took, this makes that the model, and locates its stage.
 */
MUST_CHECK bool pick_model_with_edits(struct workspace *ws);

/* Tells of edits that are staged for another model of the folder. */
void warn_of_edits_nearby(const struct workspace *ws);

/* For a source whose folder was named: adds notices of what else the user may have meant. */
MUST_CHECK bool note_other_models(struct source *source, const char *variant);
