/* The transform from a PEFT adapter to one that llama.cpp applies with --lora. */
#pragma once

#include "model/model.h"
#include "vocab/vocab.h"

bool model_is_adapter(const struct model *model);

/* As model_to_gguf(). It needs the base's config, and looks for that beside the model's path too.
 */
MUST_CHECK bool adapter_to_gguf(struct model *gguf, const struct model *model,
                                struct vocab_files files, const char **left_out);
