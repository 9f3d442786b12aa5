/* Having tensors of another model for as long as the stage lasts. Needs the gate. */
#pragma once

#include "workspace/workspace.h"

struct lending {
    struct workspace *ws;
    struct source *own; /* TARGET's */
    const struct source *other;
    const struct tensor *const *wanted; /* of `other`; any may be NULL */
    struct expr **bytes;                /* gets a reference for each of the wanted */
    size_t count;
    string_list *must_stay; /* gets the files that the stage could not keep for itself */
    struct arena *arena;    /* for their paths */
};

/* Opens a model, or an adapter's file, that has all of its tensors, and gives its notices. */
MUST_CHECK struct source *lender_open(const char *path, struct source_options options);
/* Fails with EINVAL if it lacks any. */
MUST_CHECK bool lender_check_whole(const struct source *source);
/* A config is read after the weights, and a commit may have come between. */
MUST_CHECK bool lender_check_current(struct source *other);

/* Makes expressions that outlive the model's files where that is cheap, or notice their loss. */
MUST_CHECK bool lend_tensors(const struct lending *lending);
void tell_what_must_stay(const string_list *must_stay);

/* In the place of another model's path, which is absolute: TARGET with its staged edits. */
#define TARGET_ITSELF "TARGET"
