/* Saving, for `commit` and for the commands that end with one. */
#pragma once

#include "edit/cast.h"
#include "ops/command.h"

enum exit_status save_edits(struct workspace *ws, const struct request *request, bool ends_mount,
                            struct buf *out);

/* `path` is what a commit has saved, and empty if there was nothing to save. */
void buf_saved_json(struct buf *out, const struct buf *path);
/* The same, with what was cast on the way, unless `cast` is NULL. */
void buf_conversion_json(struct buf *out, const struct buf *path, const struct cast_result *cast);
