/* A tensor's path, as the shell completes it, in place of a GLOB. */
#pragma once

#include "base/mem.h"

/*
 * Replaces each GLOB that is a path into the mount at `point`, also into a view, by the path of its
 * NAME.bin from the mount's root. A folder becomes a pattern for all below it. The results are
 * still patterns, so what is special in the name of an existing file gets a backslash.
 */
MUST_CHECK bool translate_glob_paths(string_list *globs, const char *point, struct arena *arena);

/*
 * If `given` is the path of a tensor or of a part in that mount, the NAME.bin or NAME@SELECTOR.bin
 * that it stands for, and else "". NULL without memory.
 */
MUST_CHECK const char *translate_part_path(const char *given, const char *point,
                                           struct arena *arena);
