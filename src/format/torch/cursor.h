/* Buffered reading through a range of a file, for parsers that take a few bytes at a time. */
#pragma once

#include "base/io.h"

struct cursor {
    struct file file;
    uint64_t at, end; /* `at` may be set freely */
    uint64_t buffer_start;
    size_t buffered;
    char buffer[4096];
};

static inline uint64_t cursor_left(const struct cursor *cursor)
{
    return cursor->at < cursor->end ? cursor->end - cursor->at : 0;
}

/* Both fail with EINVAL if the range ends early. */
MUST_CHECK bool cursor_read(struct cursor *cursor, void *data, size_t size);
MUST_CHECK bool cursor_skip(struct cursor *cursor, uint64_t size);
/* An unsigned little-endian number of at most eight bytes. */
MUST_CHECK bool cursor_number(struct cursor *cursor, size_t size, uint64_t *number);
