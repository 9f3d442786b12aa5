/* Writing a laid-out model to the temporary names of a swap. */
#pragma once

#include "review/review.h"
#include "swap/swap.h"

/*
 * The files that differ from the source's, and with `companions` those too. Leaves the swap without
 * files if none does.
 */
MUST_CHECK bool output_over_source(const struct layout *layout, struct swap *swap,
                                   struct companions *companions);

/* All of it, as the new file or folder `swap->anchor`. A folder also gets companions. */
MUST_CHECK bool output_create(struct review *review, struct swap *swap);
