/* The records that say what a journal's edits apply to. All formats share them. */
#pragma once

#include "journal/journal.h"

void head_describe(struct buf *out, const struct journal_head *head);
/* Reads the head of the attached journal. */
MUST_CHECK bool head_read(struct stage *stage, struct journal_head *head);
/* The same, for a stage that is not attached and may be in use. Changes nothing. */
MUST_CHECK bool head_peek(const struct stage *stage, struct journal_head *head);
/* Whether the edits in such a stage were made on `source`. */
bool head_peek_is_for(const struct stage *stage, const struct source *source);
/* Whether such a stage has only steps that were undone. In doubt it has edits. */
bool head_peek_is_all_undone(const struct stage *stage);

MUST_CHECK bool head_describe_source(struct buf *out, const struct source *source);
/* Fails with ESTALE unless a "source" record is of `source`. */
MUST_CHECK bool head_check_source(struct record *record, const struct source *source,
                                  bool trust_times);
