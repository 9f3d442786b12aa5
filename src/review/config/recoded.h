/*
 * A component that a step has quantised or made dense. Its tensors no longer compare with those of
 * the source, but the dense models that the two stand for do.
 */
#pragma once

#include "plan/component_model.h"
#include "quant/survey.h"
#include "review/moment.h"
#include "review/review.h"

/* All zeros is an empty one. */
struct recoded {
    bool is_recoded;
    const struct model *dense[MOMENTS]; /* without the prefix; NULL unless both are known */

    struct component_model view;
    struct surveyed surveyed[MOMENTS];
    struct model decoded[MOMENTS], stacked;
};

/*
 * Warns if the component's quantised weights no longer agree with each other or with the config.
 * `has_new_settings` says that the config tells of a quantisation only now. Free it either way.
 */
MUST_CHECK bool recoded_review(struct recoded *recoded, struct review *review, size_t component,
                               bool has_new_settings);
void recoded_free(struct recoded *recoded);
