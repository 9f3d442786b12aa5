/* The other models and the adapters among a verb's arguments. */
#pragma once

#include "cli/cli.h"

/* Whether a value of the parameter may name a model, and by which text. */
bool input_as_typed(PATH_OUT(model), const struct parameter *parameter, const char *given);
/* Replaces each by the absolute path of its file, or reports why not. Fills in `part_models`. */
enum exit_status locate_inputs(struct invocation *invocation);
