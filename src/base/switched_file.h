/*
 * While a commit switches several files, and after a crash in one, each is a symlink through one
 * hidden relay. Such a symlink stands for the file, and is not a way to another. See
 * swap/switch_link.h.
 */
#pragma once

#include "base/path.h"

/* The end of the relay's own name. */
#define RELAY_ENDING "-now"

/* What a shard leads to on the side that lacks it. */
#define RELAY_BLANK_ENDING "-blank"

/* Whether `path` is such a symlink. `relay` is the name of the relay, or NULL for any. */
bool is_relay_link(const char *path, const char *relay);
/* Whether it is one for a file that the model does not have just now. */
bool is_relay_gap(const char *path);
/* Where a file is replaced: as path_real(), but it stops at such a symlink. */
MUST_CHECK bool path_home(PATH_OUT(home), const char *path);
