#include "format/torch/cursor.h"

#include "base/byte_order.h"

static bool check_left(const struct cursor *cursor, uint64_t size)
{
    return size <= cursor_left(cursor) || FAIL(EINVAL, "it is truncated");
}

bool cursor_read(struct cursor *cursor, void *data, size_t size)
{
    if (!check_left(cursor, size))
        return false;
    for (size_t done = 0, part; done < size; done += part, cursor->at += part) {
        if (cursor->at - cursor->buffer_start >= cursor->buffered) {
            size_t wanted = bytes_within(cursor->end, cursor->at, sizeof cursor->buffer);
            cursor->buffered = 0;
            if (!file_read(cursor->file, cursor->buffer, wanted, cursor->at))
                return false;
            cursor->buffer_start = cursor->at;
            cursor->buffered = wanted;
        }
        uint64_t inside = cursor->at - cursor->buffer_start;
        part = bytes_within(cursor->buffered, inside, size - done);
        memcpy((char *)data + done, cursor->buffer + inside, part);
    }
    return true;
}

bool cursor_skip(struct cursor *cursor, uint64_t size)
{
    if (!check_left(cursor, size))
        return false;
    cursor->at += size;
    return true;
}

bool cursor_number(struct cursor *cursor, size_t size, uint64_t *number)
{
    unsigned char bytes[sizeof *number] = {0};
    if (!cursor_read(cursor, bytes, size))
        return false;
    *number = load_little_endian(bytes, size);
    return true;
}
