/* The expressions that a merge makes. The first input of each is the tensor that it changes. */
#pragma once

#include "expr/blended.h"
#include "expr/low_rank.h"

/* Takes NULL too. */
static inline bool expr_is_merged(const struct expr *expr)
{
    return expr && (expr->kind == &blended_kind || expr->kind == &low_rank_kind);
}
