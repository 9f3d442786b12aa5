#pragma once

#include "cli/cli.h"

/* Applies the argument of one -o: options separated by commas, with \, for a comma in a value. */
MUST_CHECK bool parse_options(struct invocation *invocation, const char *list);
/* Refuses options that contradict each other. */
MUST_CHECK bool check_options(const struct invocation *invocation);
/* For a command that only reads: refuses all but the options of a checkpoint. */
MUST_CHECK bool check_reading_options(const struct invocation *invocation);
/* For a command whose second operand is its output: makes it so, and checks the options. */
MUST_CHECK bool take_output_operand(struct invocation *invocation);
