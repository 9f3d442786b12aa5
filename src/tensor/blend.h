/*
 * Combining the elements of several tensors, each with its counterparts alone. The arithmetic is in
 * F32, or in F64 for a result of that dtype, and is rounded once.
 */
#pragma once

#include "tensor/drop.h"
#include "tensor/trim.h"

enum blend_rule {
    BLEND_SUM,    /* the weighted sum of all terms */
    BLEND_DELTAS, /* the first, plus the weighted differences of the later ones from the second */
    BLEND_TIES,   /* the same, but the weighted mean of those that are kept and win the election */
    BLEND_MEAN,   /* as BLEND_SUM for weights that add up to 1, but equal values stay as they are */
    BLEND_DARE,   /* as BLEND_DELTAS, for the differences that are not dropped */
    BLEND_DARE_TIES, /* the same, but only those that win the election */
    BLEND_RULES,
};

static inline bool blend_drops(enum blend_rule rule)
{
    return rule == BLEND_DARE || rule == BLEND_DARE_TIES;
}

struct blend_term {
    const struct dtype *dtype; /* castable */
    double weight;
    struct trim trim; /* for BLEND_TIES */
    struct drop drop; /* for the rules that drop */
};

struct blend {
    enum blend_rule rule;
    const struct blend_term *terms;
    size_t count;
};

/* `data` has `count` elements of each term, from `first` on. The first term gets the result. */
void blend_elements(const struct blend *blend, char *const *data, uint64_t first, size_t count);
