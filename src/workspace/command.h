/* What every stfs command does around its own work. */
#pragma once

#include "workspace/workspace.h"

/*
 * Takes the gate and ends the step under way. It first waits a moment for writers, since the kernel
 * reports a close late. If it fails, the command was cancelled and does not have the gate.
 */
MUST_CHECK bool command_begin(struct workspace *ws);
/* The same for one that only looks. It need not wait for another that is lending the gate. */
MUST_CHECK bool command_begin_looking(struct workspace *ws);
void command_end(struct workspace *ws);

/* The rest needs the gate. */
/* Lends the gate whenever this thread reports progress, until the command applies a change. */
void command_lend_gate(struct workspace *ws);
/* Fails, naming it, if a file is open for writing. */
MUST_CHECK bool command_check_no_writer(const struct workspace *ws);
/* That, or if the workspace takes no edits. */
MUST_CHECK bool command_check_may_edit(const struct workspace *ws);

/* Makes the change one step, all or nothing, and safe from power loss. An empty one is no step. */
MUST_CHECK bool command_apply(struct workspace *ws, struct change *change, const char *summary);
/* The same for a change from undo_effects(). Scratch files that it takes away are saved first. */
MUST_CHECK bool command_apply_undo(struct workspace *ws, struct change *change);
