#pragma once

#include "layout/layout.h"

/* Fills in the metadata of a file whose tensors have their places. */
MUST_CHECK bool layout_metadata(struct layout *layout, const struct laid_file *file,
                                struct metadata *metadata);
