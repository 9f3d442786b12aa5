/* Everything that can be said against an adapter before a byte is copied. */
#pragma once

#include "merge/adapter.h"
#include "merge/merging.h"
#include "tensor/product.h"

/*
 * Places and orients the patches, and drops those whose tensors are not chosen. Leaves only the
 * tensors chosen that change, each with its new shape among the outcomes.
 */
MUST_CHECK bool fit_adapter(struct adapter *adapter, struct merging *merging);

/* adapter_ties.c: decides whether the placed patches part a tie, and warns if they cannot. */
MUST_CHECK bool fit_adapter_to_ties(struct adapter *adapter, struct merging *merging);

/* The fitted patches in the order of their kinds, tensors and rows. The caller frees the list. */
MUST_CHECK struct patch **patches_in_order(const struct adapter *adapter);
/* Which way a fitted patch's magnitudes run along its weight. */
enum gain_axis patch_gain_axis(const struct patch *patch);
