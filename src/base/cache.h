/*
 * Keeps blocks that are too dear to make for each read, such as a band of a transposed matrix, in
 * bounded memory. A block serves a stretch of its *owner*. Owners that are read in turn, as the
 * parts of a join are, get smaller blocks, so that all of them fit.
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
    struct cached_block *(*load)(const void *owner, uint64_t position, uint64_t size);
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

enum { KEPT_AT_MOST = 256 };

/* An entry outlasts its block, to tell how long ago its owner had a turn. */
struct keep_entry {
    const void *owner;
    uint64_t last_use;
    struct cached_block *block;
};

/* Start with an initialised lock, and zeros. */
struct keep {
    pthread_mutex_t lock;
    uint64_t size, uses;
    struct keep_entry list[KEPT_AT_MOST];
};

struct wanted_block {
    const struct block_kind *kind;
    const void *owner;
    uint64_t position;
    pthread_mutex_t *loading; /* held for a load, so that a second reader waits for that block */
};

/* A new reference to a block that holds the position. */
MUST_CHECK struct cached_block *cache_take(struct keep *keep, struct wanted_block wanted);
/* Drops the blocks of an owner that is going away. */
void cache_forget(struct keep *keep, const void *owner);
