/* Making a GGUF's keys follow its layers to their new places, as layer_settings.h does a config. */
#pragma once

#include "parts/layer_settings.h"

/* Adds the edited keys to the step. Refuses one that cannot follow. */
MUST_CHECK bool gguf_layers_follow(const struct restacking *restacking, struct edited_files *files);
/* A key by which another source computes its layers differently from TARGET, or NULL. */
const char *gguf_layers_compare(const struct restacking *restacking, size_t source);
