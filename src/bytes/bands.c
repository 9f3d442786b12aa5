#include "bytes/bands.h"

#include <pthread.h>
#include <sys/mman.h>

enum { SHELF_COUNT = 3 };

struct shelf {
    struct band band;
    const void *owner;
    bool claimed;
    uint64_t last_use;
};

/* Held for one look at the shelves, and never while another lock is taken. */
static pthread_mutex_t shelves_lock = PTHREAD_MUTEX_INITIALIZER;
static struct shelf shelves[SHELF_COUNT];
static uint64_t uses;

/* Among those that are equally old, one that has its memory already goes first. */
static bool is_better(const struct shelf *shelf, const struct shelf *best)
{
    if (!best || shelf->last_use < best->last_use)
        return true;
    return shelf->last_use == best->last_use && shelf->band.data && !best->band.data;
}

static struct shelf *choose_shelf(const void *owner)
{
    struct shelf *best = NULL;
    for (struct shelf *shelf = shelves; shelf < shelves + SHELF_COUNT; shelf++) {
        if (shelf->owner == owner)
            return shelf;
        if (!shelf->claimed && is_better(shelf, best))
            best = shelf;
    }
    return best;
}

/* A mapping takes memory only where it is used, and gives all of it back. */
static bool make_room(struct band *band)
{
    if (band->data)
        return true;
    void *data = mmap(NULL, BAND_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    band->data = data == MAP_FAILED ? NULL : data;
    return band->data;
}

struct band *band_claim(const void *owner)
{
    pthread_mutex_lock(&shelves_lock);
    struct shelf *shelf = choose_shelf(owner);
    bool found = shelf && make_room(&shelf->band);
    if (found) {
        if (shelf->owner != owner)
            shelf->band.count = 0;
        shelf->owner = owner;
        shelf->claimed = true;
    }
    pthread_mutex_unlock(&shelves_lock);
    return found ? &shelf->band : NULL;
}

void band_return(struct band *band, bool spent)
{
    struct shelf *shelf = (struct shelf *)band;
    pthread_mutex_lock(&shelves_lock);
    shelf->claimed = false;
    shelf->last_use = spent ? 0 : ++uses;
    pthread_mutex_unlock(&shelves_lock);
}

void band_forget(const void *owner)
{
    pthread_mutex_lock(&shelves_lock);
    for (struct shelf *shelf = shelves; shelf < shelves + SHELF_COUNT; shelf++) {
        if (shelf->owner != owner)
            continue;
        munmap(shelf->band.data, BAND_SIZE);
        *shelf = (struct shelf){0};
    }
    pthread_mutex_unlock(&shelves_lock);
}
