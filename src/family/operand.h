/* A tensor while it is being changed. Each step replaces its expression, and reads nothing. */
#pragma once

#include "model/model.h"

/* All zeros is an empty one. None of its axes is empty. */
struct operand {
    struct expr *expr; /* a reference */
    const struct dtype *dtype;
    uint64_t shape[4];
    size_t rank;
};

void operand_free(struct operand *operand);
#define AUTO_OPERAND CLEANUP(operand_free)

static inline struct spec operand_spec(const struct operand *operand)
{
    return (struct spec){operand->dtype, operand->shape, operand->rank};
}

/* These fill an empty one. The first fails with EINVAL unless the tensor holds real numbers. */
MUST_CHECK bool operand_of_tensor(struct operand *operand, const struct tensor *tensor);
MUST_CHECK bool operand_of_floats(struct operand *operand, const float *values, size_t count);
/* Adds it to a model under a copy of the name. */
MUST_CHECK bool operand_store(const struct operand *operand, struct model *model, const char *name);

/* `name` is for the message of a read that fails. */
MUST_CHECK bool operand_recode(struct operand *operand, const struct dtype *dtype,
                               const char *name);
/* Makes it F32, and gives each value the function's. */
MUST_CHECK bool operand_map(struct operand *operand, double (*function)(double x, double parameter),
                            double parameter);

/* The rest is for a dtype without blocks. */

/* From index `start` of an axis on, runs of [a, b, cell] indices become runs of [b, a, cell]. */
struct regrouping {
    size_t axis;
    uint64_t start, a, b, cell;
};
MUST_CHECK bool operand_regroup(struct operand *operand, struct regrouping how);
/* Its last two axes. */
MUST_CHECK bool operand_transpose(struct operand *operand);
/* Keeps every other run of `run` indices of axis 1, from the first or from the second. */
MUST_CHECK bool operand_take_half(struct operand *operand, uint64_t run, bool second);
/* The reverse of that, for runs of one index. The two have one dtype and shape. */
MUST_CHECK bool operand_interleave(struct operand *even, const struct operand *odd);
/* Fills an empty one with all these, which have one shape, along a new first axis. */
MUST_CHECK bool operand_stack(struct operand *stack, struct operand *operands, size_t count);
/* Fills an empty one with an index of the first axis. */
MUST_CHECK bool operand_index(struct operand *one, const struct operand *stack, uint64_t index);
