#pragma once

#include "layout/layout.h"

/*
 * Takes out of a file's metadata, with a notice, each of the source's hashes that would now
 * describe other tensors.
 */
MUST_CHECK bool layout_drop_stale_hashes(struct layout *layout, const struct laid_file *file,
                                         struct metadata *metadata);
