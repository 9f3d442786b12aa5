/*
 * Switching shards without links. First the index is replaced by an interim index that names the
 * new shards under interim names; then, while nothing refers to them, the usual names are moved
 * over to the new shards; then the final index goes in.
 */
#pragma once

#include "swap/swap.h"

/* Steps for each file, which pass over all but the new shards. */
MUST_CHECK bool interim_add_shard(const struct swap *swap, size_t file);
MUST_CHECK bool interim_take_usual_name(const struct swap *swap, size_t file);
MUST_CHECK bool interim_remove_shard(const struct swap *swap, size_t file);
