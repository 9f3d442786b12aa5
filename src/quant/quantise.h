/* The transform from a dense model to a quantised one, with the config that its loaders need. */
#pragma once

#include "quant/picks.h"

/* All zeros is an empty one. It points into the model that it was made of. */
struct quantisation {
    struct picks picks;
    struct model stacked; /* for MLX */
    struct model model;   /* each new tensor has the `offset` of the weight that it stands for */
    struct buf config;    /* without data if the config stays as it is */
};

/*
 * Reads each weight that it takes, to find its error, and refuses NaN and Inf. The model is held,
 * and the `offset` of each of its tensors is its position.
 */
MUST_CHECK bool quantise(struct quantisation *result, const struct surveyed *surveyed,
                         struct wish wish);
void quantisation_free(struct quantisation *result);

/* What other values in the weight's dtype and shape would become under its rule. */
MUST_CHECK struct expr *quantise_round(const struct picked *weight, struct expr *values);
