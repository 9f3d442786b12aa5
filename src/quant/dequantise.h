/* The transform from a quantised model to the dense one that it stands for. */
#pragma once

#include "quant/survey.h"

/*
 * Each group of tensors becomes its dense tensor, and the markers go. Without a `dtype`, the dense
 * tensors get the config's. `dense` starts empty, and stays so if nothing is quantised. Free it
 * either way.
 */
MUST_CHECK bool dequantise(struct model *dense, const struct model *model,
                           const struct dtype *dtype, enum survey_kind kind);

/* The same for the groups whose codes `chosen` marks, or with NULL for all. It has no metadata. */
MUST_CHECK bool dequantise_chosen(struct model *dense, const struct model *model,
                                  const struct survey *survey, const bool *chosen);

/* Puts the entries that say nothing of a quantisation into `rest`. */
MUST_CHECK bool dequantise_metadata(struct metadata *rest, const struct metadata *metadata);
