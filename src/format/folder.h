/* Model folders: which file in one is the model, and which files go with it. */
#pragma once

#include "base/io.h"

/*
 * The absolute path of the file that names the model: `given` itself, or the one model in that
 * folder. Its last part is left unresolved, since shards lie beside a symlink, not its target.
 */
MUST_CHECK bool locate_model(PATH_OUT(model), const char *given);
/* The same, but a complete set of shards gives the path that their missing index would have. */
MUST_CHECK bool locate_model_to_repair(PATH_OUT(model), const char *given);

/* By its name alone, whether its shards are safetensors files or checkpoints. */
bool is_index_of_any_format(const char *name);

/* Whether `path` leads to a file of the Hugging Face cache, which is named for its content. */
bool is_in_hub_cache(const char *path);
