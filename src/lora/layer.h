/* One layer of the adapter that is being made: a sum of changes, and its two factors. */
#pragma once

#include "model/tensor.h"

/* A change of a run of the layer's rows. It has factors, or else `dense`. */
struct term {
    const struct tensor *up, *down;
    double scale;
    struct expr *dense; /* F32, and scaled already; an input's model owns it */
    uint64_t first_row, rows;
    size_t first_rank; /* where its factors lie among those of all terms */
};

struct layer {
    const char *module;    /* as the output spells it */
    const char *first_key; /* for messages */
    uint64_t outputs, inputs;
    const struct spec *spec; /* its axes after the first are those of the inputs */
    bool is_embedding;
    VEC(struct term) terms;
    size_t joint_rank; /* of the terms that have factors */
    bool is_dense;

    size_t rank; /* of the result */
    double kept; /* once it is factorised: the share of the change's squared norm */
};

MUST_CHECK bool layer_add_term(struct layer *layer, struct term term);
/* Sets the rank: at most `wanted`, unless that is 0. */
void layer_choose_rank(struct layer *layer, uint64_t wanted);
/* Whether its factors then need LAPACK. */
bool layer_is_decomposed(const struct layer *layer);

/* The caller frees both. */
struct factors {
    float *up;   /* [outputs, rank] */
    float *down; /* [rank, inputs] */
};
void factors_free(struct factors *factors);

/* Any thread may call it. Free the factors either way. */
MUST_CHECK bool layer_factorise(struct layer *layer, struct factors *factors);
