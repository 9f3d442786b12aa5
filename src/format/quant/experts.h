/*
 * Makers quantise only linear layers, so they take fused weights apart first. transformers joins
 * the experts of most models again as it loads them, but not those of Llama 4 and a few others.
 */
#pragma once

#include "format/quant/scheme.h"
#include "format/quant/survey.h"

/* Gives Llama 4 a group for each fused tensor, and refuses the others. */
MUST_CHECK bool experts_fuse(struct survey *survey, const struct finding *blank);
/* As group_read(), for a group that has pieces. */
MUST_CHECK bool experts_read(const struct group *group, void *data, size_t size, uint64_t offset);
