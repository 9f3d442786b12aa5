/* Changing the bytes of a file that is open for writing. These take the locks that they need. */
#pragma once

#include "workspace/files.h"

MUST_CHECK bool writer_write(struct workspace *ws, struct writer *writer, const void *data,
                             size_t size, uint64_t offset);
/* After a failed write that no program hears of: flags the file. Keeps the last error. */
void writer_flag(struct workspace *ws, struct writer *writer);
MUST_CHECK bool writer_truncate(struct workspace *ws, struct writer *writer, uint64_t size);
MUST_CHECK bool writer_allocate(struct workspace *ws, struct writer *writer, uint64_t offset,
                                uint64_t size, bool keep_size);

/* A range that lies inside sealed and held bytes. */
struct borrowed {
    struct expr *bytes;
    uint64_t offset, size;
};
/*
 * As a write of those bytes, but stages a reference to them. Fails with ENOTSUP, having changed
 * nothing, if they must be written the usual way.
 */
MUST_CHECK bool writer_refer(struct workspace *ws, struct writer *writer, struct borrowed range,
                             uint64_t offset);
