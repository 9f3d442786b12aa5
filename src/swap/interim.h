/*
 * Switching shards without links. First the index is replaced by an interim index that names the
 * new shards under interim names; then, while nothing refers to them, the usual names are moved
 * over to the new shards; then the final index goes in.
 */
#pragma once

#include "swap/swap.h"

MUST_CHECK bool interim_add_shards(const struct swap *swap);
MUST_CHECK bool interim_take_usual_names(const struct swap *swap);
MUST_CHECK bool interim_remove_shards(const struct swap *swap);
