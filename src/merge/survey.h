/* Which tensors a merge is for, among TARGET's own and those that it adds. */
#pragma once

#include "merge/merging.h"

/* Appends a tensor to the plan, with the spec, the size and a new reference to the bytes given. */
MUST_CHECK bool merging_add_tensor(struct merging *merging, struct planned tensor);
/*
 * Sets `chosen`, `named` and `outcomes`, once the plan has all its tensors. A pattern may also be
 * meant for one of `others`, which may be NULL.
 */
MUST_CHECK bool merging_survey(struct merging *merging, const string_list *others);
