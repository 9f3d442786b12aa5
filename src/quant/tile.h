/* All that is needed to decode a rectangle of a dense tensor, in memory and row by row. */
#pragma once

#include "quant/plane.h"

struct tile {
    const struct group *group;
    struct rect rect;
    struct rect blocks; /* those that `rect` touches, in the grid of scales */
    struct codebook codebook;
    struct packed_rows codes;
    float *scales, *zeros, *biases, *divisors;
    uint32_t *slots; /* for each column its place in a row of `blocks`, or NULL for even blocks */
};

/* `rect` is aligned as for plane_read_packed(). Free the tile either way. */
MUST_CHECK bool tile_load(struct tile *tile, const struct group *group, struct rect rect);
void tile_free(void *data);

/* A size that no value of the rectangle passes, unless the file has Inf or NaN. Reads no codes. */
MUST_CHECK bool tile_bound(const struct group *group, struct rect rect, double *bound);

/* Decodes a piece of one row. `row` and `column` count from the start of the matrix. */
void tile_decode(const struct tile *tile, uint64_t row, uint64_t column, size_t count, void *data);
