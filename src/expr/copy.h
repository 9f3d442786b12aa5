/* Writing an expression to a file, by cloning or copying what lies in a file already. */
#pragma once

#include "expr/expr.h"

/* Copies a range into one that reads as zeros, as copy_range() does. Holds `expr` meanwhile. */
MUST_CHECK bool expr_copy(struct expr *expr, uint64_t offset, uint64_t size, struct file to,
                          uint64_t to_offset);
/* Writes a range in order, while the pool computes what comes next. Counts it as progress. */
MUST_CHECK bool copy_computed(struct byte_reader from, uint64_t offset, uint64_t size,
                              struct file to, uint64_t to_offset);
