/* The text of a companion, before the edits and after them. */
#pragma once

#include "review/moment.h"
#include "review/review.h"

/* Leaves `text` without data if there is no such file, or if it is too large for a config. */
MUST_CHECK bool companion_text(struct review *review, const char *path, enum moment moment,
                               struct buf *text);
/* Saves it with this text instead. `path` must last as long as the plan. */
MUST_CHECK bool companion_text_set(struct review *review, const char *path, struct buf *text);
