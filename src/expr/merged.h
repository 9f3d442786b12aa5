/*
 * The expressions that a merge makes. The first input of a blend or a low-rank sum is the tensor
 * that it changes. To change only runs of a tensor, a merge joins such changes of its excerpts.
 */
#pragma once

#include "expr/blended.h"
#include "expr/low_rank.h"

/* Whether it is a blend or a low-rank sum. Takes NULL too. */
static inline bool expr_is_merged(const struct expr *expr)
{
    return expr && (expr->kind == &blended_kind || expr->kind == &low_rank_kind);
}

/* The first run that a merge has changed, if `expr` joins such runs; or NULL. */
struct expr *expr_merged_run(const struct expr *expr);
/* What a merge, whole or in runs, or a formula has changed to give `expr`; or NULL. Takes NULL. */
struct expr *expr_unmerged(const struct expr *expr);
