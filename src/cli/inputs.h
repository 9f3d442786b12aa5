/* The other models and the adapters among a verb's arguments. */
#pragma once

#include "cli/cli.h"

/* Replaces each by the absolute path of its file, or reports why not. */
enum exit_status locate_inputs(struct invocation *invocation);
