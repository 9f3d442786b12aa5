/* Elements that steps on a stack compute from those of the inputs, whenever they are read. */
#pragma once

#include "expr/expr.h"
#include "tensor/operation.h"

extern const struct expr_kind formula_kind;

enum { FORMULA_RANK_MAX = 32, FORMULA_STEPS_MAX = 4096 };

enum step_kind { STEP_INPUT, STEP_NUMBER, STEP_NOISE, STEP_OPERATION };

struct formula_step {
    enum step_kind kind;
    union {
        uint64_t word; /* the position of the input, the seed, or the operation */
        double number;
    };
};

struct formula_input {
    const struct dtype *dtype;
    /* A bit for each axis of the result that it has, the last lowest. It repeats along the rest. */
    uint64_t axes;
};

/* It is computed in the working dtype of its result, and rounded once. */
struct formula {
    struct spec result; /* castable, and not empty */
    const struct formula_input *inputs;
    size_t input_count;
    const struct formula_step *steps;
    size_t step_count;
};

/* Fails with EINVAL unless the steps leave one value, and the inputs have the sizes that they say.
 */
MUST_CHECK struct expr *expr_formula(const struct formula *formula, struct expr *const *inputs);
/* The same formula with a result of another dtype. */
MUST_CHECK struct expr *expr_formula_as(const struct expr *expr, const struct dtype *dtype);
/* If it is a formula whose first input has its own dtype and shape: that input. Or else NULL. */
struct expr *expr_formula_subject(const struct expr *expr);

/* For formula.c and formula_read.c alone. */
struct formula_expr {
    struct expr expr;
    struct formula formula;
    size_t height; /* of its stack */
};
MUST_CHECK bool formula_read(const struct expr *expr, char *data, uint64_t first, size_t count);
