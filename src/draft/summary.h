/* Saying in one line what a process did. */
#pragma once

#include "draft/draft.h"
#include "draft/memo.h"

/* Appends how the draft differs from the memo, such as "removed h.5.attn.bias and 11 more". */
void buf_summary(struct buf *out, const struct memo *before, const struct draft *draft);
