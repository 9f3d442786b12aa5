/* A plan's edited companions, held against the files that are on disk. */
#pragma once

#include "format/companions/companions.h"
#include "plan/plan.h"

/* Fails with ESTALE if someone else has changed what a commit over the model would replace. */
MUST_CHECK bool planned_file_check_in_place(const struct planned_file *file,
                                            const struct companions *companions);
MUST_CHECK bool plan_check_files_in_place(const struct plan *plan,
                                          const struct companions *companions);

/* Appends a whole companion, whose bytes are sealed. Fails with EINVAL past CONFIG_LIMIT. */
MUST_CHECK bool read_companion_text(struct expr *bytes, struct buf *text);
/* A companion with the plan's edit of it. Leaves `text` without data if there is no such file. */
MUST_CHECK bool plan_read_file(const struct plan *plan, struct companions *companions,
                               const char *path, struct buf *text);
