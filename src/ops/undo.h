/* Listing the steps, and moving among them. These take the locks that they need. */
#pragma once

#include "workspace/workspace.h"

struct listed_step {
    uint64_t number;
    const char *program, *summary;
};
typedef VEC(struct listed_step) listed_steps;

/* All zeros is an empty one. */
struct step_log {
    listed_steps done;   /* oldest first */
    listed_steps undone; /* in the order in which they would be redone */
    uint64_t forgotten;
    struct arena arena;
};
void step_log_free(struct step_log *log);

MUST_CHECK bool undo_list(struct workspace *ws, struct step_log *log);

struct undo_request {
    enum effect_type direction; /* EFFECT_UNDO or EFFECT_REDO */
    uint64_t count;
    bool has_to_step; /* for an undo, in place of the count */
    uint64_t to_step;
    bool dry_run;
};

/*
 * Lists the steps that it has undone as `undone`, or those that it has redone as `done`. Fails with
 * ERANGE if the history does not reach that far.
 */
MUST_CHECK bool undo_or_redo(struct workspace *ws, struct undo_request undo,
                             struct step_log *moved);
