#include "expr/leaves.h"

struct text_bytes {
    struct bytes bytes;
    char text[];
};

static bool read_text(const struct bytes *bytes, void *data, size_t size, uint64_t offset)
{
    memcpy(data, ((const struct text_bytes *)bytes)->text + offset, size);
    return true;
}

/* The text itself is stored, since a later release may render the same thing differently. */
static void describe_text(const struct bytes *bytes, struct buf *record)
{
    record_word(record, ((const struct text_bytes *)bytes)->text);
}

static struct bytes *copy_text(const char *text, size_t length)
{
    struct bytes *bytes = bytes_new(
        (struct bytes_recipe){&text_kind, sizeof(struct text_bytes) + length + 1, length});
    if (bytes)
        memcpy(((struct text_bytes *)bytes)->text, text, length + 1);
    return bytes;
}

static struct bytes *restore_text(const struct stored_bytes *stored)
{
    const char *text = record_next_word(stored->words);
    return copy_text(text, strlen(text));
}

const struct bytes_kind text_kind = {"text", read_text, NULL, describe_text, restore_text};

struct bytes *bytes_of_text(struct buf *text)
{
    return buf_ok(text) ? copy_text(text->data, text->length) : NULL;
}
