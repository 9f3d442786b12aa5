/* A matrix plus the product of two thin ones, as an adapter changes it, whenever it is read. */
#pragma once

#include "expr/expr.h"
#include "tensor/product.h"

extern const struct expr_kind low_rank_kind;

enum low_rank_input {
    LOW_RANK_MATRIX, /* [rows, columns] */
    LOW_RANK_LEFT,   /* [rows, rank] */
    LOW_RANK_RIGHT,  /* [rank, columns] */
    LOW_RANK_GAINS,  /* F32, and only if the product has an axis for them */
    LOW_RANK_INPUTS,
};

struct low_rank {
    struct product product;
    const struct dtype *left, *right;
};

/* Fails with EINVAL unless the sizes of the inputs fit. */
MUST_CHECK struct expr *expr_low_rank(const struct low_rank *low_rank, struct expr *const *inputs);
/* The same product, added to another matrix, which has that dtype. */
MUST_CHECK struct expr *expr_low_rank_over(const struct expr *sum, struct expr *matrix,
                                           const struct dtype *dtype);
