/* Commands for the user to copy. */
#pragma once

#include "cli/cli.h"

/* After a change to an unmounted SOURCE: names the commit, with the options that find its stage. */
void advise_commit(const struct invocation *invocation);
