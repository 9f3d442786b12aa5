/* Making one effect on the tree. It knows no rules, so a stored effect always means the same. */
#pragma once

#include "draft/change.h"
#include "draft/memo.h"

/*
 * Applies an EFFECT_SET or an EFFECT_MOVE, and notes what it replaces in `memo`, which may be NULL.
 * Needs the gate and the exclusive lock. A failure leaves a part done.
 */
MUST_CHECK bool apply_effect(struct draft *draft, const struct effect *effect, struct memo *memo,
                             bool announce);
