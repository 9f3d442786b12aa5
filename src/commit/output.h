/* Writing a laid-out model to the temporary names of a swap. */
#pragma once

#include "format/companions/companions.h"
#include "format/locate/folder.h"
#include "layout/layout.h"
#include "review/carrying.h"
#include "swap/swap.h"

/*
 * The files that differ from the source's, and with `companions` those too. Leaves the swap without
 * files if none does.
 */
MUST_CHECK bool output_over_source(const struct layout *layout, struct swap *swap,
                                   struct companions *companions);

/* All of it, as the new file or folder `swap->anchor`. A folder also gets companions. */
MUST_CHECK bool output_new_file(const struct layout *layout, struct swap *swap);
MUST_CHECK bool output_new_folder(const struct layout *layout, struct swap *swap,
                                  struct companions *companions, const carried_list *carried);
