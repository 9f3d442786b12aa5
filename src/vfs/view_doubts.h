/* What is said of a tensor that came in through a view, and kept with it as notes. */
#pragma once

#include "draft/edits.h"
#include "view/view.h"

/* For a tensor that is new, and has the file name `data_name`. */
void doubts_add_missing_tensor(struct import *import, const char *data_name);
/* Says them as a notice, and adds to the value's notes those that should hold a commit. */
MUST_CHECK bool doubts_settle(struct import *import, const char *data_name,
                              struct tensor_value *value, struct arena *arena);
