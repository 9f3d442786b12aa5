/* What the commands that stage edits print, as text and as JSON. */
#pragma once

#include "control/request.h"
#include "workspace/cast.h"
#include "workspace/discard.h"
#include "workspace/undo.h"

void buf_cast_result(struct buf *out, const struct request *request,
                     const struct cast_result *result);
void buf_discard_result(struct buf *out, const struct request *request,
                        const struct discard_result *result);
void buf_step_log(struct buf *out, const struct request *request, const struct step_log *log);
void buf_travel_result(struct buf *out, const struct request *request,
                       const struct step_log *moved);
