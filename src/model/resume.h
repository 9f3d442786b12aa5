/* Taking up the edits that an earlier mount left in the stage. */
#pragma once

#include "model/workspace.h"

/* What the attached journal's first record says. */
struct journal_head {
    bool present;
    bool on_output; /* its edits apply to the output, which an earlier commit made */
    bool tree;
    char model[NAME_MAX + 1]; /* with `on_output`: the file that names the model */
};
MUST_CHECK bool resume_read_head(struct workspace *ws, struct journal_head *head);
/* The same, for a stage that is not attached and may be in use. Changes nothing. */
MUST_CHECK bool resume_peek_head(const struct workspace *ws, struct journal_head *head);

/* Replays the journal onto a tree that mirrors the source. ESTALE if that has changed. */
MUST_CHECK bool resume_edits(struct workspace *ws);

/* Without replaying it: false only if the journal never gave anything a scratch file's name. */
bool resume_may_hold_scratch(struct workspace *ws);
