/*
 * The steps since the last commit. A step is a memo of what its paths held before it. Undoing sets
 * them back, and keeps a memo of what they held then, for the redo. All of it needs the gate.
 */
#pragma once

#include "draft/apply.h"

struct step {
    struct memo memo;
    char *program;
    char *summary; /* NULL while the last step's effects can still change it */
};

typedef VEC(struct step) step_list;

/* All zeros is an empty one. */
struct history {
    step_list done; /* oldest first; those before `first_kept` are empty */
    size_t first_kept;
    uint64_t forgotten; /* how many steps can no longer be undone */
    step_list undone;   /* the next to be redone is the last */
    struct memo aside;  /* the changes to scratch files since the last step */
    size_t aside_limit;
    uint64_t weight; /* of the memos of all steps */
};

static inline size_t history_undoable(const struct history *history)
{
    return history->done.count - history->first_kept;
}

/* The number of the last step, or 0. */
static inline uint64_t history_last_number(const struct history *history)
{
    return history->forgotten + history_undoable(history);
}

/* Applies a change to the draft and enters it. Takes the lock. A failure leaves a part done. */
MUST_CHECK bool history_apply(struct history *history, struct draft *draft,
                              const struct change *change);

/* Whether a change of this kind to `path` would need nothing more noted. */
bool history_covers(const struct history *history, enum change_kind kind, const char *path);

/*
 * Gives up the oldest step; without one, the undone step that is furthest ahead; and without that,
 * the memo of the scratch files. False if it has nothing left.
 */
bool history_forget_one(struct history *history);
bool history_is_empty(const struct history *history);
void history_free(struct history *history);

/* Appends what a step that is done or undone does. */
void buf_step_summary(struct buf *out, const struct step *step, const struct draft *draft);
