/* All that is needed to decode a rectangle of a dense tensor, in memory and row by row. */
#pragma once

#include "format/quant/plane.h"

/* The most elements in a tile that serves one read, and the most columns in any tile. */
#define TILE_ELEMENTS (512 * KIB)

struct tile {
    atomic_uint references;
    atomic_bool is_spent; /* its last element has been read */

    /* The rest never changes once it is loaded. */
    const struct group *group;
    struct rect rect;
    struct rect blocks; /* those that `rect` touches, in the grid of scales */
    struct codebook codebook;
    struct packed_rows codes;
    float *scales, *zeros, *biases;
    uint32_t *slots; /* for each column its place in a row of `blocks`, or NULL for even blocks */
};

/* `rect` is aligned as for plane_read_packed(). */
MUST_CHECK struct tile *tile_load(const struct source *source, const struct group *group,
                                  struct rect rect);
struct tile *tile_ref(struct tile *tile);
void tile_unref(struct tile *tile);

static inline void tile_unref_pointee(struct tile **tile)
{
    tile_unref(*tile);
}
#define AUTO_TILE CLEANUP(tile_unref_pointee)

/* Decodes a piece of one row. `row` and `column` count from the start of the matrix. */
void tile_decode(const struct tile *tile, uint64_t row, uint64_t column, size_t count, void *data);
