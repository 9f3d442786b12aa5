#include "expr/nibbles.h"

#define CHUNK (128 * KIB)

static bool read_spread(const struct bytes *bytes, void *data, size_t size, uint64_t offset)
{
    unsigned char *to = data;
    AUTO_FREE unsigned char *pairs = mem_alloc((size_t)min_u64(size, CHUNK) / 2 + 1);
    if (!pairs)
        return false;
    for (size_t part; size; to += part, size -= part, offset += part) {
        size_t skipped = offset % 2;
        part = (size_t)min_u64(size, CHUNK);
        if (!bytes_read(bytes->inputs[0], pairs, (skipped + part + 1) / 2, offset / 2))
            return false;
        for (size_t i = 0, at = skipped; i < part; i++, at++)
            to[i] = pairs[at / 2] >> at % 2 * 4 & 0xF;
    }
    return true;
}

static bool read_packed(const struct bytes *bytes, void *data, size_t size, uint64_t offset)
{
    unsigned char *to = data;
    AUTO_FREE unsigned char *singles = mem_alloc(2 * (size_t)min_u64(size, CHUNK));
    if (!singles)
        return false;
    for (size_t part; size; to += part, size -= part, offset += part) {
        part = (size_t)min_u64(size, CHUNK);
        if (!bytes_read(bytes->inputs[0], singles, 2 * part, 2 * offset))
            return false;
        for (size_t i = 0; i < part; i++)
            to[i] = (unsigned char)((singles[2 * i] & 0xF) | singles[2 * i + 1] << 4);
    }
    return true;
}

static struct bytes *wrap(const struct bytes_kind *kind, struct bytes *const *inputs, size_t count)
{
    uint64_t size = count == 1 ? bytes_size(inputs[0]) : 0;
    if (count != 1 || (kind == &spread_kind ? size > INT64_MAX / 2 : size % 2)) {
        error_set(EINVAL, "%" PRIu64 " bytes cannot be %s", size, kind->name);
        return NULL;
    }
    size = kind == &spread_kind ? size * 2 : size / 2;
    return bytes_new((struct bytes_recipe){kind, sizeof(struct bytes), size, inputs, 1});
}

static struct bytes *restore_spread(const struct stored_bytes *stored)
{
    return wrap(&spread_kind, stored->inputs, stored->input_count);
}

static struct bytes *restore_packed(const struct stored_bytes *stored)
{
    return wrap(&packed_kind, stored->inputs, stored->input_count);
}

const struct bytes_kind spread_kind = {"spread", read_spread, .restore = restore_spread};
const struct bytes_kind packed_kind = {"packed", read_packed, .restore = restore_packed};

struct bytes *bytes_spread(struct bytes *input)
{
    if (input->kind == &packed_kind)
        return bytes_ref(input->inputs[0]);
    return wrap(&spread_kind, &input, 1);
}

struct bytes *bytes_packed(struct bytes *input)
{
    if (input->kind == &spread_kind)
        return bytes_ref(input->inputs[0]);
    return wrap(&packed_kind, &input, 1);
}
