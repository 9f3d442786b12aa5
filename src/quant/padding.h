/* ComfyUI pads NVFP4 to multiples of 16, and takes the true shape from its own model. */
#pragma once

#include "quant/scheme.h"

/* Whether the last row or column of a matrix of codes is zero, as padding is. */
MUST_CHECK bool padding_find(const struct tensor *codes, bool *has_zero_row, bool *has_zero_column);
/* Cuts a group that fits to its true shape. Fails if it looks padded and nothing tells how far. */
MUST_CHECK bool padding_cut(struct finding *finding, const struct settings *layer);
