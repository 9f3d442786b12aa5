/*
 * The reverse of scaled.h: the scales and codes of dense values, by the rule of each scheme's
 * maker. The makers compute in the weights' dtype, so these round to it wherever they do.
 */
#pragma once

#include "tensor/scaled.h"

/* The journal stores these as numbers, so new ones go last. */
enum code_rule {
    CODES_FP8_ROWS,
    CODES_FP8_BLOCKS,
    CODES_INTEGERS,
    CODES_NVFP4,
    CODES_MXFP4,
    CODES_NF4,
    CODES_AFFINE,
    CODES_COMFY_FP8,
    CODES_COMFY_NVFP4,
    CODE_RULES,
};

enum { SMALLEST_GROUP = 16, LARGEST_GROUP = 1024, NF4_CODES = 16 };

extern const float nf4_values[NF4_CODES];

struct encoding {
    const struct dtype *dtype; /* of the values: BF16, F16 or F32 */
    enum code_rule rule;
    unsigned bits;  /* of a code: 4 or 8 */
    unsigned group; /* neighbours that share a scale: a power of two, or 0 for a whole run */
    float peak;     /* the tensor's largest magnitude, for an outer scale; with 0 that is 1 */
};

const struct dtype *encoding_scale_dtype(const struct encoding *encoding);
/* The one scale of the whole tensor, for NVFP4 and for ComfyUI's FP8. */
float encoding_outer_scale(const struct encoding *encoding);

/* Sums of squares. They are not finite if a value is not, before or after its rounding. */
struct rounding_error {
    double values, errors;
};

/* Whole groups, though the last of NF4 may be short. Each result may be NULL. */
struct dense_run {
    const void *data; /* may be NULL if there are `peaks` and only the scales are wanted */
    size_t count;
    const float *peaks; /* for FP8: the largest magnitude that each group's scale has to cover */

    uint8_t *codes;
    void *scales, *biases;
    void *rounded;                /* what the codes stand for, in the values' dtype */
    struct rounding_error *error; /* is added to */
};

void encode_scaled(const struct encoding *encoding, struct dense_run run);
/* Raises the entry of each group to the largest magnitude in it. */
void encode_raise_peaks(const struct encoding *encoding, const void *data, size_t count,
                        float *peaks);
