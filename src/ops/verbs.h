/* The table of verbs. */
#pragma once

#include "ops/command.h"

extern const struct command status_command, discard_command;

/* In the order of the overview. */
extern const struct command *const verbs[];
extern const size_t verb_count;

/* Answers or edits, as the verb does. */
enum exit_status verb_run(const struct command *verb, struct workspace *ws,
                          const struct request *request, struct buf *out);
