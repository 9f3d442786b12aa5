/*
 * Switching any number of files with one rename.
 *
 * Both versions of each file lie hidden beside it. The hidden folders `before` and `after` have a
 * symlink to each, and the switch link is a symlink to `before`. Every file is then replaced by a
 * symlink through the switch link, which changes nothing for a reader. Turning the switch link to
 * `after` decides. Either way, the version that shows is finally renamed over each symlink.
 *
 * Meanwhile a file that one side lacks is a dangling symlink, and such a shard has no tensors.
 */
#pragma once

#include "swap/swap.h"

enum switch_side { SWITCH_ABSENT, SWITCH_BEFORE, SWITCH_AFTER };

/* Makes all that is hidden, and sets `is_linked`, unless the storage lacks the links for it. */
MUST_CHECK bool switch_link_build(struct swap *swap);
/* Durably leads every file through the switch link. */
MUST_CHECK bool switch_link_connect(const struct swap *swap);
/* The rename that decides. It lies in the anchor's folder, which the caller syncs. */
MUST_CHECK bool switch_link_turn(const struct swap *swap);

MUST_CHECK bool switch_link_side(const struct swap *swap, enum switch_side *side);
/* Durably puts real files in the place of the symlinks that are left, and makes the backups. */
MUST_CHECK bool switch_link_settle(const struct swap *swap, enum switch_side side);
