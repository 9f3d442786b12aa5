/* A hash map from strings, which it does not own, to array positions. All zeros is an empty one. */
#pragma once

#include "base/mem.h"

#define NOT_FOUND UINT32_MAX

struct map {
    struct map_slot *slots;
    size_t count, capacity;
    uint64_t seed;
};

/* Makes room for this many more keys at once, instead of step by step. */
MUST_CHECK bool map_reserve(struct map *map, size_t extra);

uint32_t map_get(const struct map *map, const char *key);

/* Starts fetching what adding `key` will touch, so that other work can go on meanwhile. */
void map_prefetch(const struct map *map, const char *key);

/* Adds `key` unless it is there. `*previous` gets what it mapped to before, or NOT_FOUND. */
MUST_CHECK bool map_add(struct map *map, const char *key, size_t position, uint32_t *previous);

void map_free(struct map *map);
#define AUTO_MAP CLEANUP(map_free)
