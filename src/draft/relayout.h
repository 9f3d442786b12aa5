/* Moving every file of the model to its path in the other layout. */
#pragma once

#include "draft/draft.h"

/*
 * For a draft that nobody has mounted yet, and that has no history. It bypasses the journal, which
 * must then start afresh. Needs the gate. A failure leaves a part done.
 */
MUST_CHECK bool draft_switch_layout(struct draft *draft);
