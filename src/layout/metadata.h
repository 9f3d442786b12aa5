#pragma once

#include "layout/layout.h"

/* Fills in the metadata of a file whose tensors have their places. */
MUST_CHECK bool layout_metadata(struct layout *layout, const struct laid_file *file,
                                struct metadata *metadata);
/* The same, but with any hashes that the edits have outdated. */
MUST_CHECK bool layout_gather_metadata(struct layout *layout, const struct laid_file *file,
                                       struct metadata *metadata);
