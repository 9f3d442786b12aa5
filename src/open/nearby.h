/* What the user should know of the files around a model that is being opened. */
#pragma once

#include "open/setup.h"

/* If an index beside the file names it. */
void warn_of_lone_shard(const char *model);
/* If edits are staged for it, for a command that does not take them up and has not opened it. */
void warn_of_other_edits(const char *model);
/* If edits are staged for another model of the folder that was named. */
void warn_of_edits_nearby(struct setup setup);

/* For a source whose folder was named: adds notices of what else the user may have meant. */
MUST_CHECK bool note_other_models(struct source *source, const char *variant);
