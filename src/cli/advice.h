/* Commands for the user to copy. */
#pragma once

#include "cli/cli.h"

/* After a change to an unmounted SOURCE: names the commit, with the options that find its stage. */
void advise_commit(const struct invocation *invocation);

/* Lists a few things to try with a new mount, if a person is looking at standard output. */
void advise_first_steps(const struct invocation *invocation, bool read_only);
