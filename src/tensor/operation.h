/*
 * The arithmetic of formulas, on runs of F32 or F64. It uses only what IEEE 754 rounds exactly, so
 * every processor gives the same bits, but for those of a NaN.
 */
#pragma once

#include "tensor/dtype.h"

enum operation {
    OP_ADD,
    OP_SUBTRACT,
    OP_MULTIPLY,
    OP_DIVIDE,
    OP_POWER,
    OP_LESS, /* A comparison gives 1 or 0. */
    OP_AT_MOST,
    OP_GREATER,
    OP_AT_LEAST,
    OP_EQUAL,
    OP_UNEQUAL,
    OP_NEGATE,
    OP_SQUARE,
    OP_ABS,
    OP_SIGN,
    OP_SQRT,
    OP_EXP,
    OP_LOG,
    OP_ROUND,
    OP_ISNAN,
    OP_MINIMUM,
    OP_MAXIMUM,
    OP_CLIP,
    OP_WHERE,
    OP_NAN_TO_NUM, /* the second operand is what Inf becomes */
    OP_SETTLE,     /* gives every NaN the same bits */
    OPERATIONS,
};

enum { OPERANDS_MAX = 3 };

extern const struct operation_traits {
    const char *word; /* in formulas and in the journal, so it never changes */
    size_t operand_count;
} operation_table[OPERATIONS];

/* Returns OPERATIONS if there is none. */
enum operation operation_named(const char *word);

/* What the values of a result of this dtype are computed in. */
static inline const struct dtype *working_dtype(const struct dtype *result)
{
    return &dtypes[result->id == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32];
}

/* Whether operands_load() takes it: each element is a real number in bytes of its own. */
bool dtype_is_operand(const struct dtype *dtype);
void operands_load(const struct dtype *from, const void *data, const struct dtype *working,
                   void *values, size_t count);
void operands_fill(const struct dtype *working, double number, void *values, size_t count);
/* As noise_draw(). */
void operands_draw(const struct dtype *working, uint64_t seed, uint64_t first, void *values,
                   size_t count);

enum { UNIFORM_SIZE = 128 };

struct op_input {
    const void *values;
    bool is_uniform; /* they are all the same, so there are only UNIFORM_SIZE bytes of them */
};

/* The results may take the place of an operand that is not uniform. */
void operate(enum operation operation, const struct dtype *working, void *results,
             const struct op_input *operands, size_t count);
