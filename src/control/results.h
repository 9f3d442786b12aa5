/* What the commands that stage edits print, as text and as JSON. */
#pragma once

#include "control/request.h"
#include "edit/cast.h"
#include "ops/discard.h"
#include "ops/undo.h"

void buf_cast_result(struct buf *out, const struct request *request,
                     const struct cast_result *result);
void buf_discard_result(struct buf *out, const struct request *request,
                        const struct discard_result *result);
/* `path` is what a commit has saved, and empty if there was nothing to save. */
void buf_saved_json(struct buf *out, const struct buf *path);
/* The same, with what was cast on the way, unless `cast` is NULL. */
void buf_conversion_json(struct buf *out, const struct buf *path, const struct cast_result *cast);
void buf_step_log(struct buf *out, const struct request *request, const struct step_log *log);
void buf_undo_result(struct buf *out, const struct request *request, const struct step_log *moved);
