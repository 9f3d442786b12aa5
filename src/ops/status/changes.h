/* How each modified tensor of a plan has changed: in its values, its dtype or its shape. */
#pragma once

#include "listing/rows.h"
#include "plan/plan.h"

/* Appends the lines that list the modified tensors. */
void buf_modified_text(struct buf *out, const struct plan *plan, folding fold);
/* Appends a list with an object for each. */
void json_put_changes(struct buf *out, const char *key, const struct plan *plan);
