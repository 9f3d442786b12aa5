/* Reading any range of a dense tensor's bytes. */
#pragma once

#include <pthread.h>

#include "format/quant/group.h"

/* One for each thread of a loader. What has been read to its end goes, so a scan keeps just two. */
enum { KEPT_AT_MOST = 8 };

/* Tiles of codes that are stored the other way round, which are too dear to load for each read. */
struct kept_tiles {
    pthread_mutex_t lock;
    struct tile *tiles[KEPT_AT_MOST]; /* the one that was used last comes first */
};

void kept_tiles_free(struct kept_tiles *kept);

MUST_CHECK bool group_read(const struct source *source, struct kept_tiles *kept,
                           const struct group *group, void *data, size_t size, uint64_t offset);
