/* What an undo or a redo means, as effects. Needs the gate, and changes nothing. */
#pragma once

#include "draft/history.h"

/*
 * Takes back the last `count` steps, or with EFFECT_REDO makes the next ones again. The history has
 * that many. Fails with EINVAL if a scratch file that has come since is in the way.
 */
MUST_CHECK bool undo_effects(struct change *change, const struct history *history,
                             const struct draft *draft, enum effect_type direction, size_t count);

/* The scratch files whose bytes would be nowhere in the directory after such a change. */
MUST_CHECK bool undo_lost_scratch(const struct change *change, const struct draft *draft,
                                  node_list *lost);
