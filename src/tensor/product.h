/*
 * Adding a product of two thin matrices to a matrix. Each element is summed by itself and in one
 * order, so its bits do not depend on which of its neighbours are computed with it.
 */
#pragma once

#include "tensor/dtype.h"

enum gain_axis { GAINS_NONE, GAINS_BY_ROW, GAINS_BY_COLUMN, GAIN_AXES };

/* W becomes V = W + scale * left * right, or with gains, keep * W + gain * V. */
struct product {
    const struct dtype *dtype; /* of W */
    size_t columns, rank;
    float scale, keep;
    enum gain_axis axis;
};

/* How many floats the right factor takes once it is packed. */
size_t product_packed_count(const struct product *product);
/* Puts one of its `rank` rows in place. `packed` starts as zeros. */
void product_pack_row(const struct product *product, size_t row, const float *values,
                      float *packed);

/* A run of W's elements, in the order in which they are stored. */
struct product_run {
    char *data;
    size_t first_column, count;
    const float *left; /* from the run's first row on */
    const float *packed;
    const float *gains; /* from the run's first row on, or for all columns */
};
void product_add(const struct product *product, struct product_run run);
