#include "format/safetensors/header.h"

#include "base/byte_order.h"
#include "format/safetensors/entry.h"

void header_begin(struct buf *header)
{
    buf_fill(header, '\0', HEADER_PREFIX);
    buf_char(header, '{');
}

static void add_key(struct buf *header, const char *key)
{
    if (header->length > HEADER_PREFIX + 1)
        buf_char(header, ',');
    buf_json_stored(header, key);
    buf_char(header, ':');
}

void header_add_metadata(struct buf *header, const struct metadata *metadata)
{
    add_key(header, METADATA_KEY);
    buf_metadata(header, metadata, false);
}

void header_add_tensor(struct buf *header, const char *name, const struct spec *spec,
                       uint64_t offset, uint64_t size)
{
    add_key(header, name);
    buf_entry(header, spec, offset, offset + size);
}

uint64_t header_tight_size(const struct buf *header)
{
    return header->length + 1;
}

bool header_end(struct buf *header, uint64_t data_start)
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
