/* The kinds of harm that hold a commit, and the warnings that a tensor keeps from its edits. */
#pragma once

#include "base/buf.h"

/* The journal, `status --json` and `-o accept` use their names, which never change. */
enum warning_kind {
    WARNING_CONFIG,
    WARNING_VALUES,
    WARNING_SCALES,
    WARNING_ADAPTER,
    WARNING_SHARING,
    WARNING_KINDS,
};

/* A bit for each kind. */
typedef uint64_t warning_set;
#define ALL_WARNINGS (((warning_set)1 << WARNING_KINDS) - 1)

static inline warning_set warning_bit(enum warning_kind kind)
{
    return (warning_set)1 << kind;
}

const char *warning_name(enum warning_kind kind);
/* Adds the kinds of a text such as "config+values" or "all". */
MUST_CHECK bool warning_set_parse(warning_set *set, const char *text);
/* Appends the names, joined by "+". */
void buf_warning_set(struct buf *out, warning_set set);

/*
 * What only an edit can know stays with the tensor that it set, as its *notes*: a line of
 * "KIND<tab>MESSAGE" for each warning. They are journaled, undone and discarded with the tensor.
 */
struct note {
    enum warning_kind kind;
    bool is_of_nonfinite; /* it holds only while the tensor has an Inf or a NaN */
    const char *message;  /* not terminated */
    size_t length;
};

/*
 * A line that is no warning. It says that a formula or another model gave the tensor values which
 * nobody has read yet, so the review has to look for Inf and NaN.
 */
#define NOTES_UNCHECKED "unchecked"
bool notes_are_unchecked(const char *notes);

/* Takes the next warning from `*notes`, which may be NULL. Returns false after the last. */
bool notes_next(const char **notes, struct note *note);
/* `*notes` becomes a new text that also has this one, unless it had it already. */
MUST_CHECK bool notes_add(const char **notes, enum warning_kind kind, const char *message,
                          struct arena *arena);
/* The same, for a warning of the kind `values` that is about Inf or NaN alone. */
MUST_CHECK bool notes_add_nonfinite(const char **notes, const char *message, struct arena *arena);
/* The same for each of `more`. */
MUST_CHECK bool notes_join(const char **notes, const char *more, struct arena *arena);
