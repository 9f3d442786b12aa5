/* Model folders: which file in one is the model, and which files go with it. */
#pragma once

#include "base/io.h"

/*
 * The absolute path of the file that names the model: `given` itself, or the model that a loader
 * would take from that folder or hf: name. Its last part is left unresolved, since shards lie
 * beside a symlink, not its target.
 */
MUST_CHECK bool locate_model(PATH_OUT(model), const char *given);
/* The same, but a folder's model of that variant, which may be NULL, comes first. */
MUST_CHECK bool locate_variant(PATH_OUT(model), const char *given, const char *variant);
/* The same, but a complete set of shards gives the path that their missing index would have. */
MUST_CHECK bool locate_model_to_repair(PATH_OUT(model), const char *given, const char *variant);
/* For a component of a pipeline. Leaves `model` empty if the folder holds no weights. */
MUST_CHECK bool locate_component(PATH_OUT(model), const char *folder, const char *variant);

/* Whether what locate_variant() found is of that variant, or has a component that is. */
bool model_is_of_variant(const char *model, const char *variant);

/*
 * The names of the models beside `model` that it was preferred to. `*was_passed_over` tells that
 * stfs 0.1.0 took the first of them for the folder's model.
 */
MUST_CHECK bool list_other_models(const char *model, struct listing *others, bool *was_passed_over);

/* By its name alone, whether its shards are safetensors files or checkpoints. */
bool is_index_of_any_format(const char *name);

/* Whether `path` leads to a file of the Hugging Face cache, which is named for its content. */
bool is_in_hub_cache(const char *path);
