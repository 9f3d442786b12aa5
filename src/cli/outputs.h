/* Whether the path of an output says what stfs would make there, and is a place for it. */
#pragma once

#include "base/mem.h"

/* For what becomes one safetensors file or a model folder. */
MUST_CHECK bool check_output_name(const char *given);
/* For what becomes a folder in any case. */
MUST_CHECK bool check_folder_name(const char *given);
/* A symlink to a folder stands for that folder. */
MUST_CHECK const char *resolve_output(const char *given, struct arena *arena);
/* Makes the folder NAME.gguf/, since only that tells it from a file once the slash is gone. */
MUST_CHECK bool claim_output_folder(const char *given, bool *is_new);
