/* Two tensors under one name: whether it matters which of them is kept. */
#pragma once

#include "format/source.h"

/*
 * Whether both have the same dtype, shape and bytes. What is read comes off `budget`, which keeps
 * a header of many twins from costing more than its file. In doubt they differ.
 */
MUST_CHECK bool twins_are_identical(const struct source *source, const struct tensor *a,
                                    const struct tensor *b, uint64_t *budget, bool *identical);
