/*
 * The transform from transformers' form of a model to llama.cpp's. Matrices keep their dtypes;
 * mix.h gives them others. What llama.cpp would compute in another way is refused with EINVAL.
 */
#pragma once

#include "family/hparams.h"
#include "vocab/vocab.h"

/* Both fill an empty model, which then needs nothing of the other. Free it either way. */

/* `left_out` gets a tensor of a part that llama.cpp does without, such as a vision tower, or NULL.
 */
MUST_CHECK bool model_to_gguf(struct model *gguf, const struct model *model,
                              struct vocab_files files, const char **left_out);
/* Only the tensors, and the architecture's keys. */
MUST_CHECK bool tensors_to_gguf(struct model *gguf, const struct model *model,
                                const struct hparams *hp, const char **left_out);

/* Reads config.json and the settings of sentence-transformers. Free `hp` either way. */
MUST_CHECK bool hparams_of_files(struct hparams *hp, struct vocab_files files, bool is_strict);
