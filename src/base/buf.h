/* A growing text. A failed append is remembered, so callers build first and check once. */
#pragma once

#include "base/mem.h"

struct buf {
    char *data; /* NUL-terminated once anything is appended */
    size_t length, capacity;
    bool failed;
};

/* Makes room for `size` more bytes and a NUL, unless an append has failed. */
bool buf_grow(struct buf *buf, size_t size);

/* Makes the text `size` bytes longer, and returns where they go or NULL. */
static inline char *buf_extend(struct buf *buf, size_t size)
{
    bool has_room = buf->data && !buf->failed && size < buf->capacity - buf->length;
    if (!has_room && !buf_grow(buf, size))
        return NULL;
    char *room = buf->data + buf->length;
    buf->length += size;
    room[size] = '\0';
    return room;
}

/* These are inline, since a listing or a header is millions of short appends. */
static inline void buf_add(struct buf *buf, const void *data, size_t size)
{
    char *room = buf_extend(buf, size);
    if (room && size)
        memcpy(room, data, size);
}

static inline void buf_str(struct buf *buf, const char *text)
{
    buf_add(buf, text, strlen(text));
}

static inline void buf_char(struct buf *buf, char c)
{
    buf_add(buf, &c, 1);
}

void buf_fill(struct buf *buf, char c, size_t count);
void buf_u64(struct buf *buf, uint64_t value);
void buf_printf(struct buf *buf, const char *format, ...) PRINTF(2);
void buf_truncate(struct buf *buf, size_t length);

/* Whether every append worked. If so, `data` is a string, even when nothing was appended. */
MUST_CHECK bool buf_ok(struct buf *buf);

void buf_free(struct buf *buf);
#define AUTO_BUF CLEANUP(buf_free)
