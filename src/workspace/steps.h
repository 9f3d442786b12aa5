/*
 * Making a change: it goes to the journal first, and then to the draft and the history. This also
 * decides which step it belongs to, and keeps the history within its bounds. Needs the gate.
 */
#pragma once

#include "base/process.h"
#include "workspace/workspace.h"

/* The process of the thread that work_caller() names. */
struct process steps_caller(const struct workspace *ws);

/* A change that has its kind. On failure nothing has changed, or the workspace is frozen. */
MUST_CHECK bool steps_apply(struct workspace *ws, struct change *change);
/* A change that a process has asked for through the mount. */
MUST_CHECK bool steps_apply_edit(struct workspace *ws, struct change *change,
                                 const struct process *process);
/* A change that is none of the user's. */
MUST_CHECK bool steps_apply_quietly(struct workspace *ws, struct change *change);
/* Takes edits of a salvaged stage back, in memory alone, and counts them as that many losses. */
MUST_CHECK bool steps_apply_losses(struct workspace *ws, struct change *change, size_t losses);

/* Whether the process could change `node` further without the history's having to note it. */
bool steps_cover(const struct workspace *ws, const struct node *node,
                 const struct process *process);

/* The next edit begins another step, also if it comes through a file that is open now. */
void steps_end(struct workspace *ws);
/* Call these before the first writer comes, and after the last has left. */
void steps_end_if_paused(struct workspace *ws);
void steps_begin_pause(struct workspace *ws);

/* Forgets the oldest steps until the history is within its bounds. */
void steps_trim(struct workspace *ws);
/* Forgets the oldest steps until they have given up this many bytes, or all that they keep. */
void steps_give_way(struct workspace *ws, uint64_t size);
/* After a failure: whether the disk was full and the history has made room. Keeps the error. */
bool steps_make_room(struct workspace *ws);
