/* A transformers model and a GGUF, made alike so that they can be compared. */
#pragma once

#include "model/model.h"

/*
 * Both results have llama.cpp's layout, where the way there loses nothing, but transformers' names.
 * Their metadata is the architecture's keys. They start empty; free them either way. `model` has
 * its config beside its path.
 */
MUST_CHECK bool align_with_gguf(struct model *aligned, struct model *aligned_gguf,
                                const struct model *model, const struct model *gguf);
