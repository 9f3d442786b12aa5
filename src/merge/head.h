/*
 * A language model's head is often its embedding under another name, which only the config may say.
 * While a merge is worked out, the plan has both as tensors. They part if they come to differ.
 */
#pragma once

#include "merge/merging.h"

/* Reads TARGET's config. Sets `merging->tie`, and may add its aliases to the plan.
 */
MUST_CHECK bool head_find(struct merging *merging);
/* If TARGET stores a head, and the other model's config ties its own, matches it to its embedding.
 */
MUST_CHECK bool head_find_in_other(struct merging *merging, const struct source *other,
                                   const struct tensor **matches);
/* Whether a tensor stands for several in a way that a merge cannot end. */
bool head_is_tied_for_good(const struct merging *merging, uint32_t position);
/* If the tie `is_parted`, gives the alias bytes of its own, and makes the config say so. */
MUST_CHECK bool head_untie(struct merging *merging);
