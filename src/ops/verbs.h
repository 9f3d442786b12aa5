/* The table of verbs. */
#pragma once

#include "ops/command.h"

/* In the order of the overview. Each is NAME_command, in a file of this layer. */
#define VERBS(X) \
    X(status)    \
    X(commit)    \
    X(discard)   \
    X(cast)      \
    X(set)       \
    X(rename)    \
    X(merge)     \
    X(log)       \
    X(undo)      \
    X(redo)

#define DECLARE_VERB(name) extern const struct command name##_command;
VERBS(DECLARE_VERB)

extern const struct command *const verbs[];
extern const size_t verb_count;

/* Answers or edits, as the verb does. */
enum exit_status verb_run(const struct command *verb, struct workspace *ws,
                          const struct request *request, struct buf *out);
