/* Making TARGET's config say what the adapter has made of the model. */
#pragma once

#include "merge/adapter.h"
#include "merge/merging.h"

/* For a fitted adapter. `folder` is its own, or NULL if it has none. */
MUST_CHECK bool config_follow_adapter(struct merging *merging, const struct adapter *adapter,
                                      const char *folder);
