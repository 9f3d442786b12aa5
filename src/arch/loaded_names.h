/* What transformers 5 calls a stored tensor once it has loaded it. An adapter must use that name.
 */
#pragma once

#include "base/buf.h"

/*
 * Appends that name. `model_type` may be NULL, and `is_causal` says that the model's class predicts
 * tokens. Returns false, and records no error, for a tensor that is known to be renamed in a way
 * that no rule has.
 */
bool buf_loaded_name(struct buf *out, const char *stored, const char *model_type, bool is_causal);
