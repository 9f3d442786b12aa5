/* A growing text. A failed append is remembered, so callers build first and check once. */
#pragma once

#include "base/mem.h"

struct buf {
    char *data; /* NUL-terminated once anything is appended */
    size_t length, capacity;
    bool failed;
};

void buf_add(struct buf *buf, const void *data, size_t size);
void buf_str(struct buf *buf, const char *text);
void buf_char(struct buf *buf, char c);
void buf_fill(struct buf *buf, char c, size_t count);
void buf_u64(struct buf *buf, uint64_t value);
void buf_printf(struct buf *buf, const char *format, ...) PRINTF(2);
void buf_truncate(struct buf *buf, size_t length);

/* Whether every append worked. If so, `data` is a string, even when nothing was appended. */
MUST_CHECK bool buf_ok(struct buf *buf);

void buf_free(struct buf *buf);
#define AUTO_BUF CLEANUP(buf_free)
