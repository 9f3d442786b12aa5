/*
 * Makers quantise only linear layers, so they take fused weights apart first. transformers joins
 * the experts of most models again as it loads them, but not those of Llama 4 and a few others.
 */
#pragma once

#include "quant/scheme.h"
#include "quant/survey.h"

/* Gives Llama 4 a group for each fused tensor, and refuses the others. */
MUST_CHECK bool experts_fuse(struct survey *survey, const struct finding *blank);