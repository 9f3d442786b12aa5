/* How a laid file differs from the shard that it succeeds, where both have one shape. */
#pragma once

#include "layout/layout.h"
#include "swap/redo.h"

/* At most this many bytes differ. It reads none of them. */
MUST_CHECK bool patches_estimate(const struct layout *layout, const struct laid_file *file,
                                 uint64_t *bytes);

/* Appends the differences, as file number `position`, and counts the estimate as progress. */
MUST_CHECK bool patches_log(const struct layout *layout, const struct laid_file *file,
                            uint64_t position, struct redo *redo);
