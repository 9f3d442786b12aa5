/* Reading a tensor as its file stores it, which is what dequantising builds on. */
#pragma once

#include "format/source.h"

/* As source_read(), for a tensor that has no `group`. */
MUST_CHECK bool stored_read(const struct source *source, const struct tensor *tensor, void *data,
                            size_t size, uint64_t offset);
