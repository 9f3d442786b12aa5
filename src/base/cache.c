#include "base/cache.h"

#define ROOM (64 * MIB)
/*
 * Blocks that cannot be made smaller have a room of their own. If those in use did not fit, each
 * read would make them all anew. They go once they are spent, so it is seldom full.
 */
#define WHOLE_ROOM (256 * MIB)
#define WHOLE_ROOM_PER_THREAD (32 * MIB)
enum { ENTRIES = 256, CACHE_LINE = 64 };

/* An entry outlasts its block, to tell how long ago its owner had a turn. */
struct entry {
    const struct block_owner *owner;
    uint64_t last_use;
    struct cached_block *block;
};

struct shared_parts {
    pool_task *part;
    void *context;
    uint64_t count, next, running;
    bool has_failed;
    struct error error;
};

/* Blocks compete only within a room, so making one band of a file's blocks drives out no other. */
struct room {
    struct entry entries[ENTRIES];
    uint64_t size, uses;
};

static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t load_moved_on = PTHREAD_COND_INITIALIZER;
/* The owner for which this thread is loading, unless it is in one of the parts already. */
static _Thread_local struct block_owner *loading;
static struct room for_parts, for_wholes, for_files;

#define ENTRY_EACH(each, room) \
    for (struct entry * (each) = (room)->entries; (each) < (room)->entries + ENTRIES; (each)++)

struct cached_block *block_new(uint64_t first, uint64_t count, size_t size)
{
    struct cached_block *block = mem_alloc(sizeof *block + CACHE_LINE + size);
    if (!block)
        return NULL;
    char *behind = (char *)(block + 1);
    *block = (struct cached_block){first, count, size, behind + -(uintptr_t)behind % CACHE_LINE,
                                   .references = 1};
    return block;
}

struct cached_block *block_ref(struct cached_block *block)
{
    atomic_fetch_add(&block->references, 1);
    return block;
}

void block_unref(struct cached_block *block)
{
    if (!block || atomic_fetch_sub(&block->references, 1) > 1)
        return;
    if (block->destroy)
        block->destroy(block->data);
    free(block);
}

static struct room *room_of(const struct block_owner *owner)
{
    return owner->kind->is_of_file ? &for_files : owner->kind->largest ? &for_parts : &for_wholes;
}

static struct cached_block *use(struct room *room, struct entry *entry)
{
    entry->last_use = ++room->uses;
    return block_ref(entry->block);
}

static struct cached_block *find(const struct block_owner *owner, uint64_t position)
{
    struct room *room = room_of(owner);
    ENTRY_EACH (each, room)
        if (each->owner == owner && each->block &&
            position - each->block->first < each->block->count)
            return use(room, each);
    return NULL;
}

struct cached_block *cache_find(const struct block_owner *owner, uint64_t position)
{
    pthread_mutex_lock(&cache_lock);
    struct cached_block *found = find(owner, position);
    pthread_mutex_unlock(&cache_lock);
    return found;
}

static void drop(struct room *room, struct entry *entry)
{
    if (entry->block)
        room->size -= entry->block->size;
    block_unref(entry->block);
    entry->block = NULL;
}

static struct entry *oldest(struct room *room, bool with_block)
{
    struct entry *found = NULL;
    ENTRY_EACH (each, room)
        if ((each->block || !with_block) && (!found || each->last_use < found->last_use))
            found = each;
    return found;
}

static void make_space(struct room *room, uint64_t size)
{
    uint64_t limit =
        room == &for_wholes ? max_u64(WHOLE_ROOM, pool_threads() * WHOLE_ROOM_PER_THREAD) : ROOM;
    while (room->size && room->size + size > limit)
        drop(room, oldest(room, true));
}

static uint64_t fair_size(struct room *room, const struct block_owner *owner)
{
    uint64_t last_turn = 0, turns_since = 0, size = owner->kind->largest;
    ENTRY_EACH (each, room)
        if (each->owner == owner)
            last_turn = max_u64(last_turn, each->last_use);
    ENTRY_EACH (each, room)
        turns_since += last_turn && each->last_use > last_turn;
    while (size * (turns_since + 1) > ROOM / 2)
        size /= 2;
    return size;
}

/* Frees memory ahead of a load, and returns the size to load. */
static uint64_t prepare(struct room *room, const struct block_owner *owner)
{
    pthread_mutex_lock(&cache_lock);
    /* The latest block stays, since another thread of a scan may still be behind. */
    ENTRY_EACH (each, room)
        if (each->block && each->block->is_spent && each->last_use != room->uses)
            drop(room, each);
    uint64_t size = fair_size(room, owner);
    make_space(room, size);
    pthread_mutex_unlock(&cache_lock);
    return size;
}

static struct cached_block *load(const struct block_owner *owner, uint64_t position)
{
    struct room *room = room_of(owner);
    struct cached_block *block = owner->kind->load(owner->context, position, prepare(room, owner));
    if (!block)
        return NULL;
    pthread_mutex_lock(&cache_lock);
    make_space(room, block->size);
    struct entry *entry = oldest(room, false);
    drop(room, entry);
    *entry = (struct entry){owner, .block = block};
    room->size += block->size;
    use(room, entry);
    pthread_mutex_unlock(&cache_lock);
    return block;
}

/* Has the lock. Runs a part without it if one is left, and else waits for a change. */
static void help_or_wait(struct shared_parts *parts)
{
    if (!parts || parts->has_failed || parts->next == parts->count) {
        pthread_cond_wait(&load_moved_on, &cache_lock);
        return;
    }
    struct block_owner *outer = loading;
    uint64_t index = parts->next++;
    parts->running++;
    pthread_mutex_unlock(&cache_lock);
    loading = NULL;
    bool succeeded = parts->part(parts->context, index);
    loading = outer;
    pthread_mutex_lock(&cache_lock);
    if (!succeeded) {
        parts->has_failed = true;
        parts->error = *last_error();
    }
    if (--parts->running == 0)
        pthread_cond_broadcast(&load_moved_on);
}

bool load_in_parts(uint64_t count, pool_task *part, void *context)
{
    if (!loading || count < 2) {
        for (uint64_t i = 0; i < count; i++)
            if (!part(context, i))
                return false;
        return true;
    }
    struct shared_parts parts = {part, context, count};
    pthread_mutex_lock(&cache_lock);
    loading->parts = &parts;
    pthread_cond_broadcast(&load_moved_on);
    while (parts.running || (parts.next < count && !parts.has_failed))
        help_or_wait(&parts);
    loading->parts = NULL;
    pthread_mutex_unlock(&cache_lock);
    if (parts.has_failed)
        *last_error() = parts.error;
    return !parts.has_failed;
}

struct cached_block *cache_take(struct block_owner *owner, uint64_t position)
{
    struct cached_block *block;
    pthread_mutex_lock(&cache_lock);
    while (!(block = find(owner, position)) && owner->is_loading)
        help_or_wait(owner->parts);
    owner->is_loading |= !block;
    pthread_mutex_unlock(&cache_lock);
    if (block)
        return block;

    struct block_owner *outer = loading;
    owner->has_loaded = true;
    loading = owner;
    block = load(owner, position);
    loading = outer;

    pthread_mutex_lock(&cache_lock);
    owner->is_loading = false;
    pthread_cond_broadcast(&load_moved_on);
    pthread_mutex_unlock(&cache_lock);
    return block;
}

void cache_forget(const struct block_owner *owner)
{
    if (!owner->has_loaded)
        return;
    struct room *room = room_of(owner);
    pthread_mutex_lock(&cache_lock);
    ENTRY_EACH (each, room) {
        if (each->owner != owner)
            continue;
        drop(room, each);
        *each = (struct entry){0};
    }
    pthread_mutex_unlock(&cache_lock);
}
