#include "base/buf.h"

#include <stdarg.h>
#include <stdio.h>

bool buf_grow(struct buf *buf, size_t size)
{
    enum { SPARE = 64 };
    if (!buf->failed && !vec_reserve(&buf->data, &buf->capacity, buf->length + size + SPARE, 1))
        buf->failed = true;
    return !buf->failed;
}

void buf_fill(struct buf *buf, char c, size_t count)
{
    char *room = buf_extend(buf, count);
    if (room)
        memset(room, c, count);
}

void buf_u64(struct buf *buf, uint64_t value)
{
    char digits[20];
    size_t first = sizeof digits;
    do
        digits[--first] = (char)('0' + value % 10);
    while (value /= 10);
    buf_add(buf, digits + first, sizeof digits - first);
}

void buf_printf(struct buf *buf, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, args);
    va_end(args);
    char *room = buf_extend(buf, size);
    va_start(args, format);
    if (room)
        vsnprintf(room, size + 1, format, args);
    va_end(args);
}

void buf_truncate(struct buf *buf, size_t length)
{
    if (length < buf->length) {
        buf->length = length;
        buf->data[length] = '\0';
    }
}

bool buf_ok(struct buf *buf)
{
    return buf_extend(buf, 0) || FAIL(ENOMEM, "out of memory");
}

void buf_free(struct buf *buf)
{
    free(buf->data);
    *buf = (struct buf){0};
}
