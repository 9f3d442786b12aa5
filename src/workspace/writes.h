/* Changing the bytes of a file that is open for writing. These take the locks that they need. */
#pragma once

#include "workspace/workspace.h"

MUST_CHECK bool writer_write(struct workspace *ws, struct writer *writer, const void *data,
                             size_t size, uint64_t offset);
MUST_CHECK bool writer_truncate(struct workspace *ws, struct writer *writer, uint64_t size);
MUST_CHECK bool writer_allocate(struct workspace *ws, struct writer *writer, uint64_t offset,
                                uint64_t size, bool keep_size);
