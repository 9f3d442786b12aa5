/* A strict reader of models that shares no parsing with stfs and knows nothing of its recovery. */
#pragma once

#include "support/snapshot.h"

/* Loads a file or an index of U8 vectors as the files that a mount would show. */
bool load_model(const char *path, struct snapshot *model);
/* Loads every *.safetensors in a folder, as mlx-lm does, whatever an index says. */
bool load_by_glob(const char *folder, struct snapshot *model);
/* The part of load_model() for a GGUF file or a split set. */
bool load_gguf(const char *path, struct snapshot *model);
