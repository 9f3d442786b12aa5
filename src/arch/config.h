/* config.json and its like: JSON as Python reads it, where NaN and Infinity are numbers. */
#pragma once

#include "base/json.h"

#define CONFIG_FILE "config.json"
#define CONFIG_LIMIT (256 * MIB)

/* A string or a number in an object, at any depth but outside lists. */
struct setting {
    const char *key; /* with those above it, as in "/text_config/vocab_size" */
    size_t offset, length;
};

struct config {
    VEC(struct setting) settings; /* in the order of the text */
    struct arena arena;
};

/* Turns Python's own words into numbers of the same length, so that every position stays. */
void config_mask_nonfinite(struct buf *text);

/* Fails with EINVAL, naming the place, for a text that a loader would refuse. */
MUST_CHECK bool config_check(const struct buf *text);
/* The same, and it must be an object. Free it either way. */
MUST_CHECK bool config_parse(struct config *config, const struct buf *text);
void config_free(struct config *config);
#define AUTO_CONFIG CLEANUP(config_free)

/* Whether loaders read a file of this name as JSON. */
bool is_config_name(const char *name);
