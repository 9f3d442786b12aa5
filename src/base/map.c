#include "base/map.h"

#include "base/hash.h"

struct map_slot {
    const char *key;
    uint32_t hash, position;
};

enum { FIRST_CAPACITY = 16 };

/* Scaling the hash, instead of masking it, lets a map have just the room that it needs. */
static size_t home_of(const struct map *map, uint32_t hash)
{
    return (size_t)((uint64_t)hash * map->capacity >> 32);
}

/* The slot that holds `key`, or the empty one where it belongs. */
static struct map_slot *probe(const struct map *map, const char *key, uint32_t hash)
{
    for (size_t at = home_of(map, hash);; at = at + 1 < map->capacity ? at + 1 : 0) {
        struct map_slot *slot = &map->slots[at];
        if (!slot->key || (slot->hash == hash && str_eq(slot->key, key)))
            return slot;
    }
}

static bool has_room_for(const struct map *map, uint64_t count)
{
    return count <= map->capacity / 4 * 3;
}

static bool resize(struct map *map, uint64_t capacity)
{
    if (capacity > UINT32_MAX)
        return FAIL(EOVERFLOW, "too many names");
    struct map grown = *map;
    grown.capacity = (size_t)max_u64(capacity, FIRST_CAPACITY);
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

bool map_reserve(struct map *map, size_t extra)
{
    uint64_t count = map->count + min_u64(extra, UINT32_MAX);
    if (has_room_for(map, count))
        return true;
    uint64_t factor = map->capacity < MIB ? 4 : 2;
    return resize(map, max_u64(div_round_up(count, 3) * 4, map->capacity * factor));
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
        __builtin_prefetch(&map->slots[home_of(map, (uint32_t)hash_string(key, map->seed))], 1);
}

bool map_add(struct map *map, const char *key, size_t position, uint32_t *previous)
{
    if (position >= NOT_FOUND)
        return FAIL(EOVERFLOW, "too many names");
    if (!map_reserve(map, 1))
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
