/* Finding a model and opening it as it is on disk, without any edits. */
#pragma once

#include "open/setup.h"

/* For commands that only read: finds the model, waits for its commit, and opens it. */
MUST_CHECK struct source *open_source(const char *given, struct source_options options);

/* A source that is to be written elsewhere as it is. */
struct original {
    struct setup setup;
    struct source *source;
    char model[PATH_MAX], output[PATH_MAX];
    struct locks locks; /* of the output */
};

/*
 * Waits for the model's commit, verifies it and judges its damage. It also locks the output of the
 * options, if any, which must be free. `viewed` may be NULL. Free it either way.
 */
MUST_CHECK bool original_open(struct original *original, const char *given,
                              const struct model_options *options,
                              const struct viewed_model *viewed);
void original_free(struct original *original);

/* The steps that opening a model for editing shares with that: */
bool names_a_folder(const char *given);
MUST_CHECK bool locate_given(PATH_OUT(model), const char *given, const char *variant, bool repairs);
/* A mount shows its source by a real path, so shards that stay without an index go by the first. */
MUST_CHECK bool name_model_by_existing_file(PATH_OUT(model));
void warn_of_idle_options(const struct source *source, struct source_options options);
bool fail_as_existing_output(const char *output);
MUST_CHECK bool output_check_folder(const char *output);
