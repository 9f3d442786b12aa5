/*
 * While a commit switches several files, and after a crash in one, each is a symlink through one
 * hidden switch link. Such a symlink stands for the file, and is not a way to another. See
 * swap/switch_link.h.
 */
#pragma once

#include "base/path.h"

/* The end of the switch link's own name. */
#define SWITCH_ENDING "-now"

/* What a shard leads to on the side that lacks it. */
#define SWITCH_BLANK_ENDING "-blank"

/* Whether `path` is such a symlink, through the switch link of that name, or with NULL any. */
bool is_switched_file(const char *path, const char *switch_link);
/* Whether it is one for a file that the model does not have just now. */
bool is_switched_gap(const char *path);
/* Where a file is replaced: as path_real(), but it stops at such a symlink. */
MUST_CHECK bool path_home(PATH_OUT(home), const char *path);
