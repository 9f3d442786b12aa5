/* What becomes of the patches that have found no place: a new tensor, nothing, or a refusal. */
#pragma once

#include "merge/adapter.h"
#include "merge/merging.h"

/* Adds the saved modules that TARGET lacks to the plan, and then surveys it. */
MUST_CHECK bool survey_with_adapter(struct adapter *adapter, struct merging *merging);
/* Drops those that --only or --except leave out, and refuses any other. */
MUST_CHECK bool settle_unplaced(struct adapter *adapter, struct merging *merging);
