/* The note in a stage that says which swap is under way. */
#pragma once

#include "swap/swap.h"

#define INTENT "commit"

/* Durably. */
MUST_CHECK bool intent_write(const struct swap *swap);
/* Fills in a swap that has its stage. A note that was not written to its end is not `found`. */
MUST_CHECK bool intent_read(struct swap *swap, bool *found);
MUST_CHECK bool intent_remove(struct stage *stage);
bool intent_exists(const struct stage *stage);
/* Whether a path from the model's folder stays inside it. */
bool intent_may_name(const char *name);

/* The same note in another place, as a manifest. The caller syncs its folder. */
MUST_CHECK bool intent_write_to(const struct swap *swap, const char *path, mode_t mode);
MUST_CHECK bool intent_read_from(struct swap *swap, const char *path, bool *found);
