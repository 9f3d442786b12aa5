/*
 * Pickle's protocol 2, which torch.save uses, has no bytes. It writes each byte as a Latin-1
 * character in UTF-8, so as one byte or two. An index makes any part of such a text quick to find.
 */
#pragma once

#include "expr/expr.h"

/*
 * The bytes that a range of `input` stands for. It reads the whole text once, and fails with EINVAL
 * if that does not stand for bytes. The journal cannot store the result.
 */
MUST_CHECK struct expr *expr_latin1(struct expr *input, uint64_t offset, uint64_t stored_size);
