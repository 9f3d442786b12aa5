/* The SOURCE and the options with which a command takes up a stage, spelled for a shell. */
#pragma once

#include "open/setup.h"

struct stage_address {
    const char *folder; /* of the stage */
    const char *model;
    bool folder_was_named;
    const char *output;  /* may be NULL */
    const char *opening; /* from buf_opening_options(); may be NULL */
};

/* Adds to a list for -o the options that say how a source is read. */
void buf_opening_options(struct buf *list, struct source_options options);

MUST_CHECK bool buf_stage_arguments(struct buf *out, struct stage_address address);
MUST_CHECK bool buf_own_arguments(struct buf *out, struct setup setup);
/* Appends those further options that make a commit save as the model's own commit would. */
void buf_saving_options(struct buf *out, struct setup setup);
