#include "format/container.h"

#include "base/byte_order.h"
#include "base/text.h"
#include "format/commit_mark.h"
#include "format/safetensors/header.h"

/* A length under 4 GiB, which no text starts with, and then something like JSON. */
static bool starts_like_safetensors(const char *head, size_t length)
{
    if (length <= 8 || memcmp(head + 4, "\0\0\0\0", 4) != 0)
        return false;
    const char *json = skip_space(head + 8 + bom_length(head + 8, length - 8));
    return *json == '{' || *json == '[' || json == head + length;
}

static bool starts_with_commit_mark(const char *head, size_t length)
{
    struct commit_mark mark;
    if (length <= COMMIT_MARK_SIZE || *skip_space(head + COMMIT_MARK_SIZE) != '{')
        return false;
    return commit_mark_decode(load_little_endian(head, COMMIT_MARK_SIZE), &mark);
}

static bool sniff_safetensors(const char *head, size_t length)
{
    return starts_like_safetensors(head, length) || starts_with_commit_mark(head, length);
}

const struct container safetensors_container = {
    .name = "safetensors file",
    .sniff = sniff_safetensors,
    .read = safetensors_read,
    .suffix = SAFETENSORS_SUFFIX,
    .alignment = 8,
    .last_data_start = HEADER_PREFIX + HEADER_LIMIT,
    .begin_header = header_begin,
    .end_header = header_end,
};
