#include "format/container.h"

#include "base/byte_order.h"
#include "format/commit_mark.h"
#include "format/gguf/gguf.h"
#include "format/gguf/key_types.h"

static bool sniff_gguf(const char *head, size_t length)
{
    struct commit_mark mark;
    uint64_t prefix = load_little_endian(head, COMMIT_MARK_SIZE);
    if (commit_mark_decode(prefix, &mark))
        return commit_mark_is_of_gguf(mark);
    return starts_with(head, GGUF_MAGIC);
}

const struct container gguf_container = {
    .name = "GGUF file",
    .sniff = sniff_gguf,
    .read = gguf_read,
    .is_gguf = true,
    .give_type = gguf_give_type,
    .suffix = GGUF_SUFFIX,
    .last_data_start = GGUF_HEADER_LIMIT,
    .tensor_alignment = gguf_alignment,
    .least_padding = GGUF_LEAST_PADDING,
    /* Enough for any chat template. Loaders read the padding as they do any other key. */
    .most_room = 64 * KIB,
    .begin_header = gguf_begin_header,
    .end_header = gguf_end_header,
};
