#include "expr/cast.h"

#include "expr/elements.h"
#include "tensor/convert.h"

enum { CHUNK_ELEMENTS = 1 << 15 };

struct cast_bytes {
    struct bytes bytes;
    const struct dtype *from, *to;
};

static bool read_elements(const struct bytes *bytes, char *data, uint64_t first, size_t count)
{
    const struct cast_bytes *self = (const struct cast_bytes *)bytes;
    size_t from_size = self->from->bits / 8, to_size = self->to->bits / 8;
    AUTO_FREE char *raw = mem_alloc((size_t)min_u64(count, CHUNK_ELEMENTS) * from_size);
    if (!raw)
        return false;
    for (size_t done = 0, part; done < count; done += part) {
        part = (size_t)min_u64(count - done, CHUNK_ELEMENTS);
        if (!bytes_read(bytes->inputs[0], raw, part * from_size, (first + done) * from_size))
            return false;
        convert_floats(self->from, raw, self->to, data + done * to_size, part);
    }
    return true;
}

static bool read_cast(const struct bytes *bytes, void *data, size_t size, uint64_t offset)
{
    const struct cast_bytes *self = (const struct cast_bytes *)bytes;
    return read_by_elements(bytes, read_elements, self->to->bits / 8, data, size, offset);
}

static void describe_cast(const struct bytes *bytes, struct buf *record)
{
    const struct cast_bytes *self = (const struct cast_bytes *)bytes;
    record_word(record, self->from->name);
    record_word(record, self->to->name);
}

static struct bytes *restore_cast(const struct stored_bytes *stored)
{
    const struct dtype *from = dtype_find(record_next_word(stored->words));
    const struct dtype *to = dtype_find(record_next_word(stored->words));
    if (!from || !to || stored->input_count != 1) {
        error_set(EINVAL, "a malformed cast");
        return NULL;
    }
    return bytes_cast(stored->inputs[0], from, to);
}

const struct bytes_kind cast_kind = {"cast", read_cast, NULL, describe_cast, restore_cast};

struct bytes *bytes_cast(struct bytes *input, const struct dtype *from, const struct dtype *to)
{
    uint64_t size;
    if (!convert_is_castable(from) || !convert_is_castable(to) ||
        bytes_size(input) % (from->bits / 8) != 0 ||
        !mul_u64(bytes_size(input) / (from->bits / 8), to->bits / 8, &size)) {
        error_set(EINVAL, "%" PRIu64 " bytes of %s cannot be cast to %s", bytes_size(input),
                  from->name, to->name);
        return NULL;
    }
    struct bytes *bytes =
        bytes_new((struct bytes_recipe){&cast_kind, sizeof(struct cast_bytes), size, &input, 1});
    if (!bytes)
        return NULL;
    ((struct cast_bytes *)bytes)->from = from;
    ((struct cast_bytes *)bytes)->to = to;
    return bytes;
}
