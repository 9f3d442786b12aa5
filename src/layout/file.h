#pragma once

#include "layout/layout.h"

/* Orders the tensors that a file has been given, and works out their offsets and its header. */
MUST_CHECK bool layout_file(struct layout *layout, struct laid_file *file, uint64_t clone_block);

/* For qsort: the order of `struct placed` in a header. */
int compare_header_order(const void *left, const void *right);
/* A copy of a file's tensors in the order of its header. The caller frees it. */
MUST_CHECK struct placed *layout_header_order(const struct layout *layout,
                                              const struct laid_file *file);
