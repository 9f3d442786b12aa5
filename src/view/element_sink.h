/*
 * Takes elements of one dtype and writes them in another. Floats are rounded once; a value that
 * another dtype cannot hold exactly fails with EINVAL. Free it with free().
 */
#pragma once

#include "view/elements.h"
#include "view/view.h"

struct element_sink;

/* It writes to the import's output, in its dtype, and adds to its losses. */
MUST_CHECK struct element_sink *element_sink_new(const struct dtype *from, struct import *import);
/* For F4, a run that does not continue the one before starts and ends on a whole byte. */
MUST_CHECK bool element_sink_add(struct element_sink *sink, uint64_t index, const void *elements,
                                 size_t count);
MUST_CHECK bool element_sink_flush(struct element_sink *sink);
