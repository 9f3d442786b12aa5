/*
 * The user's list of the stages that cannot be found from their models, in
 * $XDG_STATE_HOME/stfs/stages. It lies there because a model's folder may be read-only.
 *
 * An entry is a symlink to a stage, named after the size and mtime of one file that the edits stand
 * on. It is only a hint: the stage itself says what it is for.
 */
#pragma once

#include "base/io.h"
#include "base/map.h"

/* Names the entries for a file. It stays the same when the file is moved. */
MUST_CHECK const char *stage_list_key(uint64_t size, int64_t mtime, struct arena *arena);

/* Durably lists the stage under these keys. */
MUST_CHECK bool stage_list_put(const char *folder, const string_list *keys);
/* Also drops old entries whose stage is gone. What stays behind does no harm. */
void stage_list_remove(const char *folder);

/* Adds the folders that are listed under any of the keys. */
MUST_CHECK bool stage_list_find(const struct map *keys, struct listing *folders);
