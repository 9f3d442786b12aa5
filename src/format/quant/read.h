/* Reading any range of a dense tensor's bytes. */
#pragma once

#include "format/quant/group.h"

MUST_CHECK bool group_read(const struct group *group, void *data, size_t size, uint64_t offset);
/* Fails if the file of its codes has changed. What is kept in memory must not hide that. */
MUST_CHECK bool group_check_intact(const struct group *group);
/* Frees what has been kept of a group that is going away. */
void group_forget(const struct group *group);
