/* Which tensors a command is for. */
#pragma once

#include "plan/plan.h"
#include "workspace/workspace.h"

struct choice {
    const string_list *globs, *excepts; /* either may be NULL; without globs, all are wanted */
    bool dry_run;
};

bool choice_is_everything(const struct choice *choice);

/*
 * A flag for each tensor of the plan, to be freed. A glob that matches only ties chooses their
 * tensors, and excepting a tie spares its tensor. Refuses a pattern that matches nothing, and
 * fails with EINVAL if a chosen tensor has a problem. Needs the gate.
 */
MUST_CHECK bool *choice_resolve(const struct choice *choice, const struct plan *plan,
                                const struct draft *draft);

/* The same, but a pattern may also be meant for one of `others`, which may be NULL. */
MUST_CHECK bool *choice_resolve_beside(const struct choice *choice, const struct plan *plan,
                                       const struct draft *draft, const string_list *others);

/* Appends the patterns as they could be typed, each after a space, for the summary of a step. */
void buf_choice(struct buf *out, const struct choice *choice);
/* The same for a command that takes its GLOBs after --only. */
void buf_choice_by_flags(struct buf *out, const struct choice *choice);
