#include "expr/excerpt.h"

struct excerpt_bytes {
    struct bytes bytes;
    uint64_t offset;
};

static uint64_t start_of(const struct bytes *bytes)
{
    return ((const struct excerpt_bytes *)bytes)->offset;
}

static bool read_excerpt(const struct bytes *bytes, void *data, size_t size, uint64_t offset)
{
    return bytes_read(bytes->inputs[0], data, size, start_of(bytes) + offset);
}

static void describe_excerpt(const struct bytes *bytes, struct buf *record)
{
    record_number(record, start_of(bytes));
    record_number(record, bytes_size(bytes));
}

static struct bytes *restore_excerpt(const struct stored_bytes *stored)
{
    uint64_t offset = record_next_number(stored->words);
    if (stored->input_count != 1) {
        error_set(EINVAL, "a malformed excerpt");
        return NULL;
    }
    return bytes_excerpt(stored->inputs[0], offset, record_next_number(stored->words));
}

const struct bytes_kind excerpt_kind = {"excerpt", read_excerpt, NULL, describe_excerpt,
                                        restore_excerpt};

struct bytes *bytes_excerpt(struct bytes *whole, uint64_t offset, uint64_t size)
{
    if (offset > bytes_size(whole) || size > bytes_size(whole) - offset) {
        error_set(EINVAL, "an excerpt reaches past the end of its input");
        return NULL;
    }
    struct bytes *bytes = bytes_new(
        (struct bytes_recipe){&excerpt_kind, sizeof(struct excerpt_bytes), size, &whole, 1});
    if (bytes)
        ((struct excerpt_bytes *)bytes)->offset = offset;
    return bytes;
}
