#include "expr/cached.h"

#include <pthread.h>

enum { SLOTS = 16, CACHE_LINE = 64 };
#define BUDGET (32 * MIB)

static pthread_mutex_t cached_lock = PTHREAD_MUTEX_INITIALIZER;
/* The one that was used last comes first. Each has a reference. */
static struct cached *slots[SLOTS];

/* Shifts the slots before `position` over it. */
static void put_first(struct cached *cached, size_t position)
{
    for (; position; position--)
        slots[position] = slots[position - 1];
    slots[0] = cached;
    cached->references++;
}

struct cached *cached_find(const struct expr *expr)
{
    struct cached *found = NULL;
    pthread_mutex_lock(&cached_lock);
    for (size_t i = 0; !found && i < SLOTS && slots[i]; i++)
        if (slots[i]->serial == expr->serial)
            put_first(found = slots[i], i);
    pthread_mutex_unlock(&cached_lock);
    return found;
}

struct cached *cached_new(const struct expr *expr, size_t count)
{
    struct cached *cached = mem_zeroed(1, sizeof *cached + CACHE_LINE + count * sizeof(float));
    if (!cached)
        return NULL;
    char *behind = (char *)(cached + 1);
    void *values = behind + -(uintptr_t)behind % CACHE_LINE;
    *cached = (struct cached){expr->serial, count, 1, values};
    return cached;
}

void cached_share(struct cached *cached)
{
    pthread_mutex_lock(&cached_lock);
    cached_release(slots[SLOTS - 1]);
    put_first(cached, SLOTS - 1);
    uint64_t size = cached->count * sizeof(float);
    for (size_t i = 1; i < SLOTS && slots[i]; i++) {
        size += slots[i]->count * sizeof(float);
        if (size <= BUDGET)
            continue;
        cached_release(slots[i]);
        slots[i] = NULL;
    }
    pthread_mutex_unlock(&cached_lock);
}

void cached_release(struct cached *cached)
{
    if (cached && atomic_fetch_sub(&cached->references, 1) == 1)
        free(cached);
}
