/* Reviewing a model and saving it as a new output, while the model stays as it is. */
#pragma once

#include "commit/new_output.h"
#include "family/translation.h"

struct copy_request {
    struct destination to; /* the caller has locked its output; the setup fills in the rest */
    warning_set accepted;  /* beside those that the options accept */
    mode_t umask;          /* of the command, if that is another process */
    struct last_step last;
    struct translation translation;
    /* If set, it is told what would be written, and nothing is. */
    void (*only_tell)(void *context, const struct layout *layout);
    void *context;
};

/* On failure the problems and warnings have been reported as notices. */
MUST_CHECK bool copy_source(struct setup setup, struct source *source, struct copy_request how);
MUST_CHECK bool copy_draft(struct setup setup, struct draft *draft, struct copy_request how);
/* Takes the gate. */
MUST_CHECK bool copy_workspace(struct workspace *ws, struct copy_request how);
