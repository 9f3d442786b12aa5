/* The table of verbs. */
#pragma once

#include "ops/command.h"

/* In the order of the overview. Each is NAME_command, in a file of this layer. */
#define VERBS(X)  \
    X(status)     \
    X(commit)     \
    X(discard)    \
    X(cast)       \
    X(calc)       \
    X(set)        \
    X(rename)     \
    X(graft)      \
    X(layers)     \
    X(experts)    \
    X(tokens)     \
    X(rm)         \
    X(meta)       \
    X(merge)      \
    X(quantize)   \
    X(dequantize) \
    X(log)        \
    X(undo)       \
    X(redo)

#define DECLARE_VERB(name) extern const struct command name##_command;
VERBS(DECLARE_VERB)
/* VERBS(VERB_ADDRESS) lists them in an array, each with its comma. */
#define VERB_ADDRESS(name) &name##_command,
