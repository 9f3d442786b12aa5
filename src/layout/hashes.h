#pragma once

#include "layout/layout.h"

/*
 * Takes out of a file's metadata, with a notice, each of the source's hashes that would now
 * describe other tensors. `is_as_before` says that the file holds just what its shard did.
 */
MUST_CHECK bool layout_drop_stale_hashes(struct layout *layout, const struct laid_file *file,
                                         bool is_as_before, struct metadata *metadata);
