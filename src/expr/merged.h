/* The expressions that a merge makes. The first input of each is the tensor that it changes. */
#pragma once

#include "expr/blended.h"
#include "expr/low_rank.h"

/* Takes NULL too. */
static inline bool bytes_are_merged(const struct bytes *bytes)
{
    return bytes && (bytes->kind == &blended_kind || bytes->kind == &low_rank_kind);
}
