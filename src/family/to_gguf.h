/*
 * The transform from transformers' form of a model to llama.cpp's. Matrices keep their dtypes;
 * mix.h gives them others. What llama.cpp would compute in another way is refused with EINVAL.
 */
#pragma once

#include "family/hparams_config.h"
#include "vocab/vocab.h"

/* Both fill an empty model, which then needs nothing of the other. Free it either way. */

/* The texts that it adds to `notices` last as long as `gguf`. */
MUST_CHECK bool model_to_gguf(struct model *gguf, const struct model *model,
                              struct vocab_files files, string_list *notices);
/*
 * Only the tensors, and the architecture's keys. `left_out` gets a tensor of a part that llama.cpp
 * does without, such as a vision tower, or NULL.
 */
MUST_CHECK bool tensors_to_gguf(struct model *gguf, const struct model *model,
                                const struct hparams *hp, const char **left_out);
/* Adds the notice for such a tensor, unless it is NULL. */
MUST_CHECK bool note_left_out(struct model *gguf, const char *left_out, string_list *notices);

/* Reads config.json and the settings of sentence-transformers. Free `hp` either way. */
MUST_CHECK bool hparams_of_files(struct hparams *hp, struct vocab_files files, enum config_use use);
