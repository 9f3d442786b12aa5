/* A plan's edited companions, held against the files that are on disk. */
#pragma once

#include "draft/plan.h"
#include "format/companions.h"

/* NULL if the plan leaves that path as the disk has it. */
const struct planned_file *plan_find_file(const struct plan *plan, const char *path);

/*
 * Drops the files that turn out not to differ, and adds the problems and warnings that take
 * reading. `in_place` is for a commit that will replace the disk's files. Needs the gate.
 */
MUST_CHECK bool plan_review_files(struct plan *plan, struct companions *companions, bool in_place);
/* Fails with ESTALE if someone else has changed what such a commit would replace. */
MUST_CHECK bool plan_check_files_in_place(const struct plan *plan,
                                          const struct companions *companions);

/* Appends a whole companion, whose bytes are sealed. Fails with EINVAL past CONFIG_LIMIT. */
MUST_CHECK bool read_companion_text(struct bytes *bytes, struct buf *text);
