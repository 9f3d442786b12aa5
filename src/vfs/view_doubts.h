/* What is said of a tensor that came in through a view, and kept with it as notes. */
#pragma once

#include "draft/edits.h"
#include "view/view.h"

static inline void doubts_free(struct doubts *doubts)
{
    buf_free(&doubts->misfit);
}
#define AUTO_DOUBTS CLEANUP(doubts_free)

/* For a tensor that is new, and has the file name `data_name`. */
void doubts_add_missing_tensor(struct doubts *doubts, const char *data_name);
/* Says them as a notice, and adds to the value's notes those that should hold a commit. */
MUST_CHECK bool doubts_settle(struct doubts *doubts, const char *data_name,
                              struct tensor_value *value, struct arena *arena);
