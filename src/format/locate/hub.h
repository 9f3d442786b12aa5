/* Models in the local Hugging Face cache. Nothing here uses the network. */
#pragma once

#include "base/io.h"

/* Whether it is hf:ORG/NAME[@REVISION], and no file has that name. */
bool is_hub_name(const char *given);

/* The snapshot that such a name or a models--ORG--NAME folder stands for; else `given` itself. */
MUST_CHECK bool hub_resolve(PATH_OUT(path), const char *given);

/* Adds to the last error the command that downloads the model of this name. Returns false. */
bool hub_advise_download(const char *given);

/* Whether the text starts as the name of a repository's folder in the cache does. */
bool hub_names_a_repository(const char *name);

/* Whether a new file or folder at `path` would lie in a cache, by whatever symlinks. */
bool hub_would_hold(const char *path);
