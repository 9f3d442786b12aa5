/* Keeping config.json true to the tensors. Needs the gate. */
#pragma once

#include "draft/plan_files.h"
#include "workspace/workspace.h"

/*
 * Adds the effects that make the configs name `dtype`, for each component that `is_cast` marks, and
 * changes no other byte of them. It says what it does, or why it cannot.
 */
MUST_CHECK bool config_follow_cast(struct change *change, struct workspace *ws,
                                   const struct dtype *dtype, const bool *is_cast, bool dry_run);

/* Warns of a config whose dtype the edits have left to no tensor, as discarding a cast's can. */
MUST_CHECK bool config_review_dtype(struct plan *plan, struct companions *companions);
