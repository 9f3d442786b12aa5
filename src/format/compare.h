/* How one model differs from another, however each is sharded. */
#pragma once

#include "format/source.h"
#include "tensor/measure.h"

/* A tensor that both have, and that differs in some way. */
struct difference {
    const struct tensor *before, *after;
    bool retyped, reshaped;
    bool changed; /* the values differ; `distance` says by how much, or is NaN if that is unknown */
    struct distance distance;
};

struct metadata_difference {
    const char *key, *before, *after; /* NULL where the key is absent */
};

struct comparison {
    string_list added, removed;
    string_list uncompared; /* what either has lost, so nobody knows whether it differs */
    VEC(struct difference) tensors;
    VEC(struct metadata_difference) metadata;
};

/* Free it either way. It points into the sources. */
MUST_CHECK bool compare_models(struct comparison *found, const struct source *before,
                               const struct source *after);
bool comparison_is_empty(const struct comparison *found);
void comparison_free(struct comparison *found);
