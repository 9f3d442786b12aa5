/* The transform from a PEFT adapter to one that llama.cpp applies with --lora. */
#pragma once

#include "model/model.h"
#include "vocab/vocab.h"

bool model_is_adapter(const struct model *model);

/* As model_to_gguf(). It needs the base's config, which it also seeks where the base is. */
MUST_CHECK bool adapter_to_gguf(struct model *gguf, const struct model *model,
                                struct vocab_files files, string_list *notices);
