/*
 * What a part of a formula comes to for one tensor: a shape, and a way to compute the values. A
 * *pending* array has only its shape, since some of its bytes are not in the stage yet.
 */
#pragma once

#include "expr/formula.h"

struct array {
    enum { ARRAY_NUMBER, ARRAY_BYTES, ARRAY_OPERATION } kind;
    struct spec spec; /* never empty; the dtype is that of `bytes` */
    bool is_pending;
    bool varies; /* from tensor to tensor */
    double number;
    struct expr *bytes;
    enum operation operation;
    const struct array *operands[OPERANDS_MAX];
};

/* It owns the arrays that are made with it. Start with the first two members, and zeros. */
struct arrays {
    const struct dtype *working;
    uint64_t most; /* values that one may have */
    VEC(struct expr *) made;
    struct arena arena;
};
void arrays_free(struct arrays *arrays);

/* Those that give an array give NULL on failure, and also if an array that they get is NULL. */
MUST_CHECK struct array *array_number(struct arrays *arrays, double number);
/* It is pending, until it gets its bytes. It copies the shape. */
MUST_CHECK struct array *array_awaited(struct arrays *arrays, struct spec spec, bool varies);
/* Takes over the reference. Fails if that is NULL. */
MUST_CHECK struct array *array_fill(struct arrays *arrays, struct array *array, struct expr *bytes);

/* Broadcasts as NumPy does, or fails with EINVAL. Of numbers it makes a number. */
MUST_CHECK const struct array *array_operate(struct arrays *arrays, enum operation operation,
                                             const struct array *const *operands);
/* The same values as ARRAY_BYTES, in a shape of as many. */
MUST_CHECK const struct array *array_reshape(struct arrays *arrays, const struct array *array,
                                             const uint64_t *shape, size_t rank);

/* Whether NumPy could assign it to that shape. */
bool array_fits(const struct array *array, const struct spec *spec);
/* Its values as a formula with that result, which it fits. If it uses `first`, that is input 0. */
MUST_CHECK struct expr *array_compile(const struct array *array, const struct spec *result,
                                      const struct array *first);

/* "[2, 3]", for messages. */
struct spec_label shape_label(const struct spec *spec);
