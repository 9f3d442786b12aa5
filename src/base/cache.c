#include "base/cache.h"

#define ROOM (64 * MIB)

#define KEPT_EACH(each, keep) \
    for (struct keep_entry * (each) = (keep)->list; (each) < (keep)->list + KEPT_AT_MOST; (each)++)

void block_unref(struct cached_block *block)
{
    if (!block || atomic_fetch_sub(&block->references, 1) > 1)
        return;
    if (block->kind->destroy)
        block->kind->destroy(block);
    else
        free(block);
}

static struct cached_block *use(struct keep *keep, struct keep_entry *entry)
{
    entry->last_use = ++keep->uses;
    atomic_fetch_add(&entry->block->references, 1);
    return entry->block;
}

static struct cached_block *find(struct keep *keep, struct wanted_block wanted)
{
    struct cached_block *found = NULL;
    pthread_mutex_lock(&keep->lock);
    KEPT_EACH (each, keep) {
        if (each->owner != wanted.owner || !each->block)
            continue;
        if (wanted.kind->holds(each->block, wanted.position)) {
            found = use(keep, each);
            break;
        }
    }
    pthread_mutex_unlock(&keep->lock);
    return found;
}

static void drop(struct keep *keep, struct keep_entry *entry)
{
    keep->size -= entry->block ? entry->block->size : 0;
    block_unref(entry->block);
    entry->block = NULL;
}

static struct keep_entry *oldest(struct keep *keep, bool must_have_block)
{
    struct keep_entry *found = NULL;
    KEPT_EACH (each, keep)
        if ((each->block || !must_have_block) && (!found || each->last_use < found->last_use))
            found = each;
    return found;
}

static void make_room(struct keep *keep, uint64_t size)
{
    while (keep->size && keep->size + size > ROOM)
        drop(keep, oldest(keep, true));
}

static uint64_t fair_size(struct keep *keep, struct wanted_block wanted)
{
    uint64_t last_turn = 0, turns_since = 0, size = wanted.kind->largest;
    KEPT_EACH (each, keep)
        if (each->owner == wanted.owner)
            last_turn = max_u64(last_turn, each->last_use);
    KEPT_EACH (each, keep)
        turns_since += last_turn && each->last_use > last_turn;
    while (size * (turns_since + 1) > ROOM / 2)
        size /= 2;
    return size;
}

/* Frees memory ahead of a load, and returns the size to load. */
static uint64_t prepare(struct keep *keep, struct wanted_block wanted)
{
    pthread_mutex_lock(&keep->lock);
    /* The latest block stays, since the other thread of a scan may still be behind. */
    KEPT_EACH (each, keep)
        if (each->block && each->block->is_spent && each->last_use != keep->uses)
            drop(keep, each);
    uint64_t size = fair_size(keep, wanted);
    make_room(keep, size);
    pthread_mutex_unlock(&keep->lock);
    return size;
}

static struct cached_block *load(struct keep *keep, struct wanted_block wanted)
{
    struct cached_block *block =
        wanted.kind->load(wanted.owner, wanted.position, prepare(keep, wanted));
    if (!block)
        return NULL;
    pthread_mutex_lock(&keep->lock);
    make_room(keep, block->size);
    struct keep_entry *entry = oldest(keep, false);
    drop(keep, entry);
    *entry = (struct keep_entry){wanted.owner, .block = block};
    keep->size += block->size;
    use(keep, entry);
    pthread_mutex_unlock(&keep->lock);
    return block;
}

struct cached_block *cache_take(struct keep *keep, struct wanted_block wanted)
{
    struct cached_block *block = find(keep, wanted);
    if (block)
        return block;
    pthread_mutex_lock(wanted.loading);
    block = find(keep, wanted);
    if (!block)
        block = load(keep, wanted);
    pthread_mutex_unlock(wanted.loading);
    return block;
}

void cache_forget(struct keep *keep, const void *owner)
{
    pthread_mutex_lock(&keep->lock);
    KEPT_EACH (each, keep) {
        if (each->owner != owner)
            continue;
        drop(keep, each);
        *each = (struct keep_entry){0};
    }
    pthread_mutex_unlock(&keep->lock);
}
