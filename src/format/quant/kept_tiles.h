/*
 * Tiles of codes that are stored the other way round. Turning them costs a read for each column
 * however few rows are wanted, which is too dear to do for each read.
 */
#pragma once

#include <pthread.h>

#include "format/quant/tile.h"

enum { KEPT_AT_MOST = 512 };

/* An entry outlasts its tile, to tell how long ago its matrix had a turn. */
struct kept_tile {
    const struct group *group;
    uint64_t last_use;
    struct tile *tile; /* NULL once it is dropped */
    uint64_t size;
};

struct kept_tiles {
    pthread_mutex_t lock;
    struct kept_tile list[KEPT_AT_MOST];
    uint64_t size, uses;
};

/* A new reference to a tile that holds the element at `place`. */
MUST_CHECK struct tile *kept_tiles_take(struct kept_tiles *kept, const struct source *source,
                                        const struct group *group, struct rect place);
void kept_tiles_free(struct kept_tiles *kept);
