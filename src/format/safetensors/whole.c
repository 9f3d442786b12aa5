#include "format/safetensors/whole.h"

#include "base/byte_order.h"
#include "format/safetensors/entry.h"
#include "format/safetensors/header.h"

static bool find_end_of_data(const char *header, size_t length, uint64_t *end)
{
    AUTO_ARENA struct arena arena = {0};
    struct recent_shapes shapes = {0};
    struct json json = json_open(header, length);
    struct json_span key;
    for (json_enter(&json, '{'); json_member(&json, &key);) {
        struct entry entry = {0};
        bool is_metadata = json_is(key, METADATA_KEY);
        if (!(is_metadata ? json_skip(&json, NULL) : entry_read(&entry, &json, &shapes, &arena)))
            return false;
        *end = max_u64(*end, entry.end);
    }
    return json_finish(&json);
}

bool safetensors_check_whole(const struct byte_reader *file)
{
    unsigned char prefix[HEADER_PREFIX];
    if (file->size < sizeof prefix)
        return FAIL(EINVAL, "it is too short for a safetensors file");
    if (!file->read(file->context, prefix, sizeof prefix, 0))
        return false;
    uint64_t length = load_little_endian(prefix, sizeof prefix), wanted = 0;
    if (length > HEADER_LIMIT || length > file->size - HEADER_PREFIX)
        return FAIL(EINVAL, "it has no whole safetensors header");
    AUTO_FREE char *header = mem_alloc((size_t)length);
    if (!header || !file->read(file->context, header, (size_t)length, HEADER_PREFIX))
        return false;
    if (!find_end_of_data(header, (size_t)length, &wanted))
        return FAIL_IN("its header");
    uint64_t present = file->size - HEADER_PREFIX - length;
    return present == wanted ||
           FAIL(EINVAL, "its tensors take %" PRIu64 " bytes, but it has %" PRIu64 " for them",
                wanted, present);
}
