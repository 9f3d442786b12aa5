/* A set of block numbers, one bit each: which blocks of a file have been staged. */
#pragma once

#include "base/mem.h"

struct blocks {
    uint64_t **pages; /* the list and each page are allocated at the first addition to them */
    uint64_t count;   /* the blocks that the set can hold */
};

MUST_CHECK bool blocks_add(struct blocks *blocks, uint64_t first, uint64_t end);
bool blocks_has(const struct blocks *blocks, uint64_t block);
/* Where the run of blocks that are, like `first`, in or out of the set ends; at most at `end`. */
uint64_t blocks_run_end(const struct blocks *blocks, uint64_t first, uint64_t end);
void blocks_free(struct blocks *blocks);
