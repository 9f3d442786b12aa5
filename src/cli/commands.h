/* The list of commands, and what to say of a word that is not in it. */
#pragma once

#include "cli/cli.h"

const struct command *find_command(const char *name);
/* NULL past the last. */
const struct command *command_at(size_t position);

/* Without a command, the first operand is a source, unless it looks like a mistyped command. */
MUST_CHECK bool check_for_typo(const string_list *operands);
