/* How one model differs from another, however each is sharded. */
#pragma once

#include "model/moved.h"
#include "tensor/measure.h"

/* A tensor that both have, and that differs in some way. */
struct difference {
    const struct tensor *before, *after;
    bool retyped, reshaped;
    bool changed; /* the values differ; `distance` says by how much, or is NaN if that is unknown */
    struct distance distance;
};

struct metadata_difference {
    const char *key, *before, *after;        /* NULL where the key is absent */
    enum value_type before_type, after_type; /* a value that has one is JSON */
};

struct comparison {
    string_list added, removed;
    string_list uncompared; /* what either has lost, so nobody knows whether it differs */
    VEC(struct difference) tensors;
    VEC(struct metadata_difference) metadata;

    /* Only compare_with_moves() fills in these two. */
    moved_tensors moved;
    size_t same; /* tensors that have not moved, and differ in nothing */
};

/* Free it either way. It points into the models. */
MUST_CHECK bool compare_models(struct comparison *found, const struct model *before,
                               const struct model *after);
/*
 * Finds the tensors that only moved, and leaves out of `net` what they explain. So a name whose
 * tensor moved away, and that got no other, counts as added if it is still there.
 */
MUST_CHECK bool compare_with_moves(struct comparison *net, const struct comparison *by_name,
                                   const struct model *before, const struct model *after);
/* Puts the largest error first: a NaN or Inf, then what cannot be measured, then by relative L2. */
void comparison_sort(struct comparison *found);

struct comparison_counts {
    size_t changed, retyped, reshaped;
    const struct difference *worst; /* the first in that order, if any has changed */
};
struct comparison_counts comparison_count(const struct comparison *found);

bool comparison_is_empty(const struct comparison *found);
void comparison_free(struct comparison *found);
