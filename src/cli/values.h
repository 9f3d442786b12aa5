/* The values of flags and -o options: how each kind is read, and where it goes. */
#pragma once

#include "cli/cli.h"

enum value_kind {
    /* These take no value. */
    AS_TRUE,
    AS_FALSE,
    AS_SWITCH, /* string_list, which gets an empty text */
    AS_CACHE_ALWAYS,
    AS_CACHE_NEVER,
    /* These may have one. */
    AS_DENSE_DTYPE, /* const struct dtype * */
    FOR_LIBFUSE,    /* it goes there as it was typed */
    FOR_MOUNT_8,
    FOR_TUNING,
    /* These need one. Only the first may be empty. */
    AS_TEXT,
    AS_WORD,
    AS_PATH,
    AS_TEXTS, /* string_list, for one that can be repeated */
    AS_WARNING_KINDS,
    /* These too, and each is a uint64_t. */
    AS_SIZE,
    AS_SIZE_OR_ZERO,
    AS_COUNT,
    AS_ID,
    AS_UMASK,
    AS_THREADS, /* it takes effect as it is read */

    FIRST_WITH_VALUE = AS_DENSE_DTYPE,
    FIRST_NEEDING_VALUE = AS_TEXT,
    FIRST_NUMBER = AS_SIZE,
};

struct setting {
    enum value_kind kind;
    size_t field;
    size_t mark; /* a bool that says that it was given, or 0 */
};

#define SETS(kind, field)                           \
    {                                               \
        kind, offsetof(struct invocation, field), 0 \
    }
#define SETS_AND_MARKS(kind, field, mark)                                           \
    {                                                                               \
        kind, offsetof(struct invocation, field), offsetof(struct invocation, mark) \
    }

/* `text` lasts as long as the invocation. It is NULL if no value was given. */
MUST_CHECK bool setting_apply(struct setting setting, struct invocation *invocation,
                              const char *text);
