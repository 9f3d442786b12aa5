/* Reading the -o options. option_table.c says which there are, and judge.c who may have them. */
#pragma once

#include "cli/cli.h"

/* Applies the argument of one -o: options separated by commas, with \, for a comma in a value. */
MUST_CHECK bool parse_options(struct invocation *invocation, const char *list);
