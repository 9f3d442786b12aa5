#include "base/map.h"

#include "base/hash.h"

struct map_slot {
    const char *key;
    uint32_t hash, position;
};

/* The slot that holds `key`, or the empty one where it belongs. */
static struct map_slot *probe(const struct map *map, const char *key, uint32_t hash)
{
    for (size_t at = hash;; at++) {
        struct map_slot *slot = &map->slots[at & (map->capacity - 1)];
        if (!slot->key || (slot->hash == hash && str_eq(slot->key, key)))
            return slot;
    }
}

static bool grow(struct map *map)
{
    struct map grown = *map;
    grown.capacity = map->capacity ? map->capacity * 4 : 16;
    if (map->capacity >= MIB)
        grown.capacity = map->capacity * 2;
    if (!map->capacity)
        grown.seed = random_u64();
    size_t size;
    if (__builtin_mul_overflow(grown.capacity, sizeof *grown.slots, &size))
        return FAIL(ENOMEM, "out of memory");
    /* The slots are zeroed by hand: probing a fresh page and then writing to it is two faults. */
    grown.slots = mem_alloc(size);
    if (!grown.slots)
        return false;
    memset(grown.slots, 0, size);
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].key)
            *probe(&grown, map->slots[i].key, map->slots[i].hash) = map->slots[i];
    free(map->slots);
    *map = grown;
    return true;
}

uint32_t map_get(const struct map *map, const char *key)
{
    if (!map->count)
        return NOT_FOUND;
    const struct map_slot *slot = probe(map, key, (uint32_t)hash_string(key, map->seed));
    return slot->key ? slot->position : NOT_FOUND;
}

void map_prefetch(const struct map *map, const char *key)
{
    if (map->capacity)
        __builtin_prefetch(&map->slots[(uint32_t)hash_string(key, map->seed) & (map->capacity - 1)],
                           1);
}

bool map_add(struct map *map, const char *key, size_t position, uint32_t *previous)
{
    if (position >= NOT_FOUND)
        return FAIL(EOVERFLOW, "too many names");
    if (map->count >= map->capacity / 4 * 3 && !grow(map))
        return false;
    uint32_t hash = (uint32_t)hash_string(key, map->seed);
    struct map_slot *slot = probe(map, key, hash);
    if (previous)
        *previous = slot->key ? slot->position : NOT_FOUND;
    if (!slot->key) {
        *slot = (struct map_slot){key, hash, (uint32_t)position};
        map->count++;
    }
    return true;
}

void map_free(struct map *map)
{
    free(map->slots);
    *map = (struct map){0};
}
