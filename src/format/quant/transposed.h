/* Reading a matrix whose dense model has it the other way round than its maker quantised it. */
#pragma once

#include "format/quant/read.h"

/* Some rows of a dense tensor. */
struct band {
    const struct group *group; /* NULL while it holds nothing */
    uint64_t start, size;      /* in bytes of that tensor */
    uint64_t last_use;         /* 0 once it has been read to its end */
    char *data;
};

/* Their lock is taken before that of the tiles. */
struct kept_bands {
    pthread_mutex_t lock;
    uint64_t uses;
    struct band bands[8]; /* one for each thread of a loader */
};

void kept_bands_free(struct kept_bands *kept);

MUST_CHECK bool transposed_read(struct kept_bands *kept, struct kept_tiles *tiles,
                                const struct group *group, void *data, size_t size,
                                uint64_t offset);
