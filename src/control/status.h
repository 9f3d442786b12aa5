/* A plan's changes and problems, for people and for scripts. */
#pragma once

#include "draft/plan.h"

void buf_status_text(struct buf *out, const struct plan *plan, bool fold);
void buf_status_json(struct buf *out, const struct plan *plan);
