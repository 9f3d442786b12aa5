/* The keys of a GGUF file that start with its architecture's name. */
#pragma once

#include "family/hparams.h"
#include "format/gguf/gguf.h"

#define FILE_KIND_KEY "general.type"

/* The pair of such a key, or NULL. */
const struct pair *key_find(const struct metadata *keys, const char *key);
/* A number or a boolean, or that entry of a list of them. NaN if it is neither. */
double pair_in_layer(const struct pair *pair, size_t layer);
double key_in_layer(const struct metadata *keys, const char *key, size_t layer, double otherwise);
static inline double key_number(const struct metadata *keys, const char *key, double otherwise)
{
    return key_in_layer(keys, key, 0, otherwise);
}

/* These add to a model that has its architecture. */
const char *key_name(struct model *gguf, const char *key);
MUST_CHECK bool key_set_count(struct model *gguf, const char *key, uint64_t count);
MUST_CHECK bool key_set_real(struct model *gguf, const char *key, double value);
