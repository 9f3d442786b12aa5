/*
 * The one cache, for blocks that are too dear to make for each read, such as a band of a transposed
 * matrix. Its memory is bounded. A block serves a stretch of its *owner*. Owners that are read in
 * turn, as the parts of a join are, get smaller blocks, so that all of them fit.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/mem.h"

struct cached_block;

struct block_kind {
    uint64_t largest; /* a power of two */
    bool (*holds)(const struct cached_block *block, uint64_t position);
    /* Makes a block of about `size` bytes that holds the position. */
    struct cached_block *(*load)(const void *context, uint64_t position, uint64_t size);
    void (*destroy)(struct cached_block *block); /* NULL for one that only needs freeing */
};

/* Each kind's own struct starts with this. Only `references` and `is_spent` ever change. */
struct cached_block {
    const struct block_kind *kind;
    uint64_t size;
    atomic_uint references;
    atomic_bool is_spent; /* a reader has come to its end, so it is the first to go */
};

/* Takes NULL too. */
void block_unref(struct cached_block *block);

static inline void block_unref_pointee(struct cached_block **block)
{
    block_unref(*block);
}
#define AUTO_BLOCK CLEANUP(block_unref_pointee)

struct block_owner {
    const struct block_kind *kind;
    const void *context;
    pthread_mutex_t loading_lock; /* so that a second reader waits for the block */
    bool has_loaded;
};
#define BLOCK_OWNER(kind, context) ((struct block_owner){kind, context, PTHREAD_MUTEX_INITIALIZER})

/* A new reference to a block that holds the position, which is loaded if need be. */
MUST_CHECK struct cached_block *cache_take(const struct block_owner *owner, uint64_t position);
/* The same, but NULL unless the cache has one. Records no error. */
struct cached_block *cache_find(const struct block_owner *owner, uint64_t position);
/* Drops the blocks of an owner that is going away. */
void cache_forget(const struct block_owner *owner);
