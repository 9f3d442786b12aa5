/* What the parts of the rule for scales share: scales.c, scales_fit.c and scales_settings.c. */
#pragma once

#include "model/quantised.h"
#include "review/lineage.h"
#include "review/review.h"

/* A tensor of the plan, or a tie, which counts as a copy of its tensor. */
struct member {
    const struct planned *tensor;
    struct lineage lineage;
    /* The source's tensor that it is made of, or that the user wrote it over; or NULL. */
    const struct named_spec *origin;
    bool is_old_tie;
};

struct scaling {
    struct review *review;
    struct named_spec *before; /* for each tensor of the source */
    struct named_spec *after;  /* for each member */
    struct member *members;
    size_t count, rearranged;
    VEC(const struct tensor *) by_place; /* the source's weights, once scales_fit.c needs them */
};

static inline const struct member *member_of(const struct scaling *scaling,
                                             const struct named_spec *after)
{
    return &scaling->members[after - scaling->after];
}

static inline const struct tensor *tensor_of(const struct scaling *scaling,
                                             const struct named_spec *before)
{
    return &scaling->review->plan.source->model.tensors.items[before - scaling->before];
}

/* A weight and one of its scales as the plan has them, and the scale that its origin had. */
struct scaled_pair {
    const struct member *weight, *scale;
    const struct named_spec *old_scale;
};

/* Finds whether each code of the weight still has the scale that it had. */
MUST_CHECK bool scales_fit(struct scaling *scaling, struct scaled_pair pair, bool *fits);
/* Warns of modules whose new names the quantisation's settings treat otherwise than their old. */
MUST_CHECK bool scales_check_settings(struct scaling *scaling);
