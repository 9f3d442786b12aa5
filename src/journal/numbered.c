#include "journal/numbered.h"

#include <stdio.h>

struct key {
    char digits[sizeof "18446744073709551615"];
};

static struct key key_of(uint64_t number)
{
    struct key key;
    snprintf(key.digits, sizeof key.digits, "%" PRIu64, number);
    return key;
}

void *numbered_find(const struct numbered *numbered, uint64_t number)
{
    uint32_t position = map_get(&numbered->by_number, key_of(number).digits);
    return position == NOT_FOUND ? NULL : numbered->items.items[position];
}

bool numbered_add(struct numbered *numbered, uint64_t number, void *item)
{
    if (!number || number >= INT64_MAX || numbered_find(numbered, number))
        return FAIL(EINVAL, "a bad file number");
    const char *key = arena_strdup(&numbered->arena, key_of(number).digits);
    if (!key || !VEC_RESERVE(&numbered->items, 1))
        return false;
    if (!map_add(&numbered->by_number, key, numbered->items.count, NULL))
        return false;
    numbered->items.items[numbered->items.count++] = item;
    return true;
}

void numbered_free(struct numbered *numbered)
{
    free(numbered->items.items);
    map_free(&numbered->by_number);
    arena_free(&numbered->arena);
}
