/* Whether a command folds runs of like names: on a terminal, or as --fold and --no-fold say. */
#pragma once

#include "cli/cli.h"

#define FOLD_HELP \
    "Runs of like names are folded on a terminal, or with --fold; --no-fold lists each.\n"

/* Sets `request.fold`. Fails if the flags contradict each other. */
MUST_CHECK bool folding_decide(struct invocation *invocation);
/* A terminal alone must not make a request one that a daemon of the first release refuses. */
void folding_suit_mount(struct invocation *invocation, const struct mount_entry *mount);
