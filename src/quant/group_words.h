/* A group as words of the journal, and the check that makes one from there safe to read. */
#pragma once

#include "quant/group.h"

/* All but its tensors' expressions, which are the inputs. */
void group_describe(const struct group *group, struct buf *record);
/* The group points into `tensors`. */
MUST_CHECK bool group_restore(struct group *group, struct tensor tensors[static GROUP_TENSORS],
                              const struct stored_expr *stored);

/* Fails with EINVAL unless it has all that reading relies on. Gives the size of its matrices. */
MUST_CHECK bool group_check_readable(const struct group *group, uint64_t *size);
