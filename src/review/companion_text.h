/* The text of a companion, before the edits and after them. */
#pragma once

#include "review/review.h"

/* Each leaves `text` empty if there is no such file, or if it is too large for a config. */
MUST_CHECK bool companion_text_before(struct review *review, const char *path, struct buf *text);
MUST_CHECK bool companion_text_after(struct review *review, const char *path, struct buf *text);
/* Saves it with this text instead. `path` must last as long as the plan. */
MUST_CHECK bool companion_text_set(struct review *review, const char *path, struct buf *text);
