/* What a tensor that an adapter holds whole does to the merges that are staged already. */
#pragma once

#include "merge/adapter.h"
#include "merge/merging.h"

/*
 * PEFT saves the base's own embedding or head beside a LoRA on it. `*is_base` says that the patch
 * is such a copy, which must not undo earlier edits. Any other warns if it drops a merge.
 */
MUST_CHECK bool replacing_judge(struct merging *merging, const struct adapter *adapter,
                                const struct patch *patch, bool *is_base);
