/* All that is needed to decode a rectangle of a dense tensor, in memory and row by row. */
#pragma once

#include "base/cache.h"
#include "quant/plane.h"

struct tile {
    struct cached_block block; /* counted, whether it is kept or not */
    const struct group *group;
    struct rect rect;
    struct rect blocks; /* those that `rect` touches, in the grid of scales */
    struct codebook codebook;
    struct packed_rows codes;
    float *scales, *zeros, *biases, *divisors;
    uint32_t *slots; /* for each column its place in a row of `blocks`, or NULL for even blocks */
};

/* `rect` is aligned as for plane_read_packed(). The tile is a block of `kind`. */
MUST_CHECK struct tile *tile_load(const struct group *group, struct rect rect,
                                  const struct block_kind *kind);
/* For the `destroy` of that kind. */
void tile_destroy(struct cached_block *block);

/* A size that no value of the rectangle passes, unless the file has Inf or NaN. Reads no codes. */
MUST_CHECK bool tile_bound(const struct group *group, struct rect rect, double *bound);

/* Decodes a piece of one row. `row` and `column` count from the start of the matrix. */
void tile_decode(const struct tile *tile, uint64_t row, uint64_t column, size_t count, void *data);
