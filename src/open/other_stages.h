/*
 * Finding the staged edits that stand on a model's files, whatever options they were staged with.
 *
 * A stage is found by its name beside the model, by the user's list (stage/stage_list.h), or by a
 * look into the folders nearby. One that its source has changed under does not count.
 */
#pragma once

#include "open/setup.h"

enum stage_relation {
    STAGE_OF_MODEL,  /* its edits are to be saved over the files */
    STAGE_OF_OUTPUT, /* they are bound for an output */
    STAGE_OF_MERGE,  /* they are another model's, and read the files */
    STAGE_OF_TWIN,   /* it has no note, and was made on this model or on a copy */
    STAGE_OF_SEQUEL, /* they are to an output that was made of the model, and need none of it */
};

struct other_stage {
    enum stage_relation relation;
    const char *folder;
    const char *model;
    const char *target; /* the SOURCE and the options with which a command takes it up */
};

struct other_stages {
    VEC(struct other_stage) found;
    struct arena arena;
};

struct stage_query {
    const struct source *source;
    struct setup own;   /* its stage, if it has one, is left out */
    const bool *shards; /* which of the source's count; NULL for all */
    bool looks_around;  /* it lists folders, which may be large */
    bool wants_sequels;
};

/* Changes nothing, and waits for nobody. Free it either way. */
MUST_CHECK bool other_stages_find(struct other_stages *stages, struct stage_query query);
void other_stages_free(struct other_stages *stages);
#define AUTO_OTHER_STAGES CLEANUP(other_stages_free)

/* Gives a notice of the edits that a command on `source` leaves out. `own` may be NULL. */
void other_stages_tell(const struct source *source, const struct setup *own);

/* Fails with EEXIST if a stage other than that of `own` has edits that are bound for `output`. */
MUST_CHECK bool output_check_unbound(struct setup own, const char *output);
