/* Making a config follow the layers of a stack to their new places. */
#pragma once

#include "parts/step.h"

struct pick {
    size_t source; /* 0 is TARGET */
    uint64_t layer;
    uint64_t like; /* the layer of TARGET that has tensors of the same names and shapes */
};

struct restacking {
    struct stack_source **sources;
    size_t source_count;
    VEC(struct pick) picks; /* for each new layer */
    uint64_t *kinds; /* for each of TARGET's layers, a digest of what the config says of it alone */
};

/* Edits TARGET's config, and fills in `kinds`. Refuses a setting that cannot follow. */
MUST_CHECK bool layer_settings_follow(struct restacking *restacking);
/* The same for the layers that generation_config.json names. */
MUST_CHECK bool layer_settings_follow_alignment(const struct restacking *restacking,
                                                struct edited_files *files);

/* A setting by which another source computes its layers differently from TARGET, or NULL. */
const char *layer_settings_compare(const struct restacking *restacking, size_t source);
