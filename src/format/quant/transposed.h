/* Reading a matrix whose dense model has it the other way round than its maker quantised it. */
#pragma once

#include "format/quant/read.h"

/* As group_read() and group_forget(). */
MUST_CHECK bool transposed_read(const struct group *group, void *data, size_t size,
                                uint64_t offset);
void transposed_forget(const struct group *group);
