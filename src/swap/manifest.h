/*
 * A swap of several files, or of one in another folder, first leaves a manifest: a hidden list of
 * its files beside the anchor. Its hidden files can be the model itself, so they are removed only
 * by way of the manifest, which needs no stage.
 */
#pragma once

#include "swap/swap.h"

/* Durably. Also makes the folders that new files need. */
MUST_CHECK bool manifest_begin(struct swap *swap);
/* Settles the switch link as it stands, and durably removes all that is hidden. */
MUST_CHECK bool manifest_end(const struct swap *swap);
/* The same for the manifest that an earlier swap has left, if any. */
MUST_CHECK bool manifest_end_earlier(const char *anchor);
