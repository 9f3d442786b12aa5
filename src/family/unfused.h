/* Newer converters store some pairs of matrices as one, which this transform takes apart again. */
#pragma once

#include "family/hparams.h"

/* `unfused` starts empty, and borrows from `gguf`. It gets no metadata. Free it either way. */
MUST_CHECK bool gguf_unfuse(struct model *unfused, const struct model *gguf,
                            const struct hparams *hp);
