/* A plan's changes and problems, for people and for scripts. */
#pragma once

#include "listing/rows.h"
#include "plan/plan.h"

void buf_status_text(struct buf *out, const struct plan *plan, folding fold);
void buf_status_json(struct buf *out, const struct plan *plan);
/* Appends the way past warnings of these kinds, if there are any. */
void buf_status_hold(struct buf *out, warning_set kinds);
