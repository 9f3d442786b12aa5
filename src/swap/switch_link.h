/*
 * Switching any number of files with one rename.
 *
 * Both versions of each file lie hidden beside it. The hidden folders `before` and `after` have a
 * symlink to each, and the relay is a symlink to `before`. Every file is then replaced by a symlink
 * through the relay, which changes nothing for a reader. Turning the relay to `after` decides.
 * Either way, the version that shows is finally renamed over each symlink.
 *
 * Meanwhile a file that one side lacks is a dangling symlink, and such a shard has no tensors.
 */
#pragma once

#include "swap/swap.h"

enum relay_side { RELAY_ABSENT, RELAY_BEFORE, RELAY_AFTER };

/* Makes all that is hidden, and sets `relayed`, unless the storage lacks the links for it. */
MUST_CHECK bool relay_build(struct swap *swap);
/* Durably leads every file through the relay. */
MUST_CHECK bool relay_connect(const struct swap *swap);
/* The rename that decides. It lies in the anchor's folder, which the caller syncs. */
MUST_CHECK bool relay_turn(const struct swap *swap);

MUST_CHECK bool relay_find_side(const struct swap *swap, enum relay_side *side);
/* Durably puts real files in the place of the symlinks that are left, and makes the backups. */
MUST_CHECK bool relay_settle(const struct swap *swap, enum relay_side side);
