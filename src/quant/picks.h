/* Which weights of a model a scheme takes, and why it leaves the others dense. */
#pragma once

#include "quant/survey.h"
#include "quant/target.h"

/* What the user has asked for. */
struct wish {
    struct target_choice choice;
    const bool *wanted; /* for each tensor of the model */
    bool is_by_name;    /* so it also holds for what stfs would leave dense by itself */
};

struct picked {
    const struct tensor *tensor;
    struct coded_matrix matrix;
    bool is_transposed; /* the tensor is [inputs, outputs] */
    /* Those that share the scale of a whole tensor form a list, by their positions here. */
    bool is_follower;
    uint32_t next;
    double error; /* |rounded - dense| / |dense|, once it is measured */
};

struct left_dense {
    const struct tensor *tensor;
    const char *reason;
};

/* All zeros is an empty one. */
struct picks {
    VEC(struct picked) weights;
    VEC(struct left_dense) dense; /* each other tensor of at least two axes that is not quantised */
    uint32_t *by_tensor;          /* its position in `weights`, or NOT_FOUND */
};

/* Refuses a wish that would give a model which its loaders do not read rightly. */
MUST_CHECK bool picks_make(struct picks *picks, const struct surveyed *surveyed, struct wish wish);
void picks_free(struct picks *picks);
