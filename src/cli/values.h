/* The values of flags and -o options: how each kind is read, and where it goes. */
#pragma once

#include "cli/cli.h"

/* `text` lasts as long as the invocation. It is NULL for a kind that takes no value. */
typedef bool value_reader(struct invocation *invocation, void *field, const char *text);

struct value_kind {
    value_reader *read;
    enum { TAKES_NOTHING, TAKES_VALUE, TAKES_VALUE_OR_EMPTY, TAKES_ANYTHING } takes;
};

extern const struct value_kind as_true, as_false;         /* bool */
extern const struct value_kind as_text, as_word, as_path; /* const char * */
extern const struct value_kind as_texts;  /* string_list, for a flag that can be repeated */
extern const struct value_kind as_switch; /* string_list, which gets an empty text */
extern const struct value_kind as_size, as_size_or_zero;  /* uint64_t, from 5G or 2GiB */
extern const struct value_kind as_count, as_id, as_umask; /* uint64_t */
extern const struct value_kind as_warning_kinds;          /* warning_set */
extern const struct value_kind as_dense_dtype; /* const struct dtype *, which may be left out */

struct setting {
    const struct value_kind *kind;
    size_t field;
    size_t mark; /* a bool that says that it was given, or 0 */
};

#define SETS(kind, field)                              \
    {                                                  \
        &(kind), offsetof(struct invocation, field), 0 \
    }
#define SETS_AND_MARKS(kind, field, mark)                                              \
    {                                                                                  \
        &(kind), offsetof(struct invocation, field), offsetof(struct invocation, mark) \
    }

/* `text` is NULL if no value was given. */
MUST_CHECK bool setting_apply(struct setting setting, struct invocation *invocation,
                              const char *text);
