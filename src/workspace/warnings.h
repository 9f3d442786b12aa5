/* What the user should know about a model that is being opened. All of it goes out as notices. */
#pragma once

#include "format/source.h"

/* The first few faults, and what a checkpoint leaves out. */
void report_faults(const struct source *source);
void report_lost(const struct source *source);

/* If an index beside the file names it. */
void warn_of_lone_shard(const char *model);
/* If edits are staged for it, for a command that does not take them up and has not opened it. */
void warn_of_other_edits(const char *model);
