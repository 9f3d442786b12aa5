/*
 * The one cache, for blocks that are too dear to make for each read, such as a band of a transposed
 * matrix. Its memory is bounded. A block serves a stretch of its *owner*. Owners that are read in
 * turn, as the parts of a join are, get smaller blocks, so that all of them fit.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/mem.h"
#include "base/pool.h"

/* Once it is loaded, only its atomic members change. */
struct cached_block {
    uint64_t first, count;       /* the positions that it holds, in a unit of its owner's choice */
    uint64_t size;               /* the memory that it stands for */
    void *data;                  /* aligned to a cache line */
    void (*destroy)(void *data); /* optional; frees what the data points to */
    atomic_uint references;
    _Atomic uint64_t served; /* for its owner to count in */
    atomic_bool is_spent;    /* a reader has come to its end, so it is the first to go */
};

struct block_kind {
    uint64_t largest; /* a power of two, or 0 if each read needs all of the owner's one block */
    /* Makes a block of about `size` bytes that holds the position. */
    struct cached_block *(*load)(const void *context, uint64_t position, uint64_t size);
    bool is_of_file; /* its blocks are stored bytes, from which others may be made */
};

/* For a `load`, which fills the `size` bytes of its data. */
MUST_CHECK struct cached_block *block_new(uint64_t first, uint64_t count, size_t size);
struct cached_block *block_ref(struct cached_block *block);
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
    atomic_bool has_loaded;
    /* These need the cache's lock. A second reader waits for the block, and helps to make it. */
    bool is_loading;
    struct shared_parts *parts;
};

/*
 * Runs the parts of a `load`, in any order. The readers who wait for its block take some of them.
 * Outside a load, this thread runs them all.
 */
MUST_CHECK bool load_in_parts(uint64_t count, pool_task *part, void *context);

/* A new reference to a block that holds the position, which is loaded if need be. */
MUST_CHECK struct cached_block *cache_take(struct block_owner *owner, uint64_t position);
/* The same, but NULL unless the cache has one. Records no error. */
struct cached_block *cache_find(const struct block_owner *owner, uint64_t position);
/* Drops the blocks of an owner that is going away, or that nobody will read soon. */
void cache_forget(const struct block_owner *owner);
