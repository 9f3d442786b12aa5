#include "base/buf.h"

#include <stdarg.h>
#include <stdio.h>

/* Makes the text `size` bytes longer and returns where they go. */
static char *extend(struct buf *buf, size_t size)
{
    size_t needed = buf->length + size + 1;
    if (buf->failed ||
        (needed > buf->capacity && !vec_reserve(&buf->data, &buf->capacity, needed + 63, 1))) {
        buf->failed = true;
        return NULL;
    }
    buf->length += size;
    buf->data[buf->length] = '\0';
    return buf->data + buf->length - size;
}

void buf_add(struct buf *buf, const void *data, size_t size)
{
    char *room = extend(buf, size);
    if (room && size)
        memcpy(room, data, size);
}

void buf_str(struct buf *buf, const char *text)
{
    buf_add(buf, text, strlen(text));
}

void buf_char(struct buf *buf, char c)
{
    buf_add(buf, &c, 1);
}

void buf_fill(struct buf *buf, char c, size_t count)
{
    char *room = extend(buf, count);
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
    char *room = extend(buf, size);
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
    return extend(buf, 0) || FAIL(ENOMEM, "out of memory");
}

void buf_free(struct buf *buf)
{
    free(buf->data);
    *buf = (struct buf){0};
}
