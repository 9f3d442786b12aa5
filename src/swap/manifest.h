/*
 * A swap of several files, or of one in another folder, first leaves a trail: a hidden list of its
 * files beside the anchor. Its hidden files can be the model itself, so they are removed only by
 * way of the trail, which needs no stage.
 */
#pragma once

#include "swap/swap.h"

/* Durably. Also makes the folders that new files need. */
MUST_CHECK bool trail_begin(struct swap *swap);
/* Settles the relay as it stands, and durably removes all that is hidden. */
MUST_CHECK bool trail_end(const struct swap *swap);
/* The same for the trail that an earlier swap has left, if any. */
MUST_CHECK bool trail_end_earlier(const char *anchor);
