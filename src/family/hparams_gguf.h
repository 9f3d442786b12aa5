/* A model's hparams from the keys and tensors of a GGUF file, and back. */
#pragma once

#include "family/hparams.h"

/* Fails with EINVAL on an architecture or a key that is not known. Free `hp` either way. */
MUST_CHECK bool hparams_read_gguf(struct hparams *hp, const struct model *gguf);
/* Adds the architecture and its keys. */
MUST_CHECK bool hparams_write_keys(const struct hparams *hp, struct model *gguf);

/* Layers at the end that only help to guess tokens, and that transformers does not load. */
#define DRAFT_LAYERS_KEY "nextn_predict_layers"
