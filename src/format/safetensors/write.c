#include "format/safetensors/header.h"

#include "base/byte_order.h"
#include "format/safetensors/entry.h"

static void add_key(struct buf *header, const char *key)
{
    if (header->length > HEADER_PREFIX + 1)
        buf_char(header, ',');
    buf_json_stored(header, key);
    buf_char(header, ':');
}

bool header_begin(struct buf *header, const struct header_contents *contents, uint64_t *tight)
{
    buf_fill(header, '\0', HEADER_PREFIX);
    buf_char(header, '{');
    for (size_t i = 0; i <= contents->count; i++) {
        if (contents->metadata && i == contents->metadata_position) {
            add_key(header, METADATA_KEY);
            buf_metadata(header, contents->metadata, false);
        }
        if (i == contents->count)
            break;
        const struct header_entry *entry = &contents->entries[i];
        if (dtype_has_blocks(entry->spec->dtype))
            return FAIL(EINVAL, "tensor \"%.200s\" is %s, which only a GGUF file can hold",
                        entry->name, entry->spec->dtype->name);
        add_key(header, entry->name);
        buf_entry(header, entry->spec, entry->offset, entry->offset + entry->size);
    }
    *tight = header->length + 1;
    return buf_ok(header);
}

bool header_end(struct buf *header, const struct header_contents *contents, uint64_t data_start)
{
    buf_char(header, '}');
    if (!buf_ok(header))
        return false;
    uint64_t length = data_start - HEADER_PREFIX;
    if (length > HEADER_LIMIT)
        return FAIL(EINVAL,
                    "the header would have %" PRIu64 " bytes, over the limit of %" PRIu64
                    "; shorten the metadata, or split the tensors among more files with -o "
                    "output=DIR,shard_size=SIZE",
                    length, HEADER_LIMIT);
    buf_fill(header, ' ', (size_t)data_start - header->length);
    store_little_endian(header->data, HEADER_PREFIX, length);
    return buf_ok(header);
}
