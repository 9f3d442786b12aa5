#include "expr/leaves.h"

struct source_bytes {
    struct bytes bytes;
    struct source *source;
    const struct tensor *tensor;
};

struct span span_of_tensor(const struct source *source, const struct tensor *tensor,
                           uint64_t offset, uint64_t size)
{
    const struct shard *shard = &source->shards.items[tensor->shard];
    return (struct span){size, tensor_lies_in_file(tensor) ? shard->file : NO_FILE,
                         tensor->offset + offset, shard};
}

static bool read_tensor(const struct bytes *bytes, void *data, size_t size, uint64_t offset)
{
    const struct source_bytes *self = (const struct source_bytes *)bytes;
    return source_read(self->source, self->tensor, data, size, offset);
}

static bool locate_tensor(const struct bytes *bytes, uint64_t offset, struct span *span)
{
    const struct source_bytes *self = (const struct source_bytes *)bytes;
    *span = span_of_tensor(self->source, self->tensor, offset, span->size);
    return true;
}

static void describe_tensor(const struct bytes *bytes, struct buf *record)
{
    record_word(record, ((const struct source_bytes *)bytes)->tensor->name);
}

static struct bytes *restore_tensor(const struct stored_bytes *stored)
{
    const char *name = record_next_word(stored->words);
    const struct tensor *tensor = source_find(stored->source, name);
    if (!tensor) {
        error_set(EINVAL, "the source has no tensor \"%s\"", name);
        return NULL;
    }
    return bytes_of_tensor(stored->source, tensor);
}

static void destroy_tensor(struct bytes *bytes)
{
    source_unref(((struct source_bytes *)bytes)->source);
}

const struct bytes_kind source_tensor_kind = {
    "tensor", read_tensor, locate_tensor, describe_tensor, restore_tensor, destroy_tensor,
};

struct bytes *bytes_of_tensor(struct source *source, const struct tensor *tensor)
{
    struct bytes *bytes = bytes_new(
        (struct bytes_recipe){&source_tensor_kind, sizeof(struct source_bytes), tensor->size});
    if (!bytes)
        return NULL;
    struct source_bytes *self = (struct source_bytes *)bytes;
    self->source = source_ref(source);
    self->tensor = tensor;
    return bytes;
}

const struct tensor *bytes_as_tensor(const struct bytes *bytes, const struct source *source)
{
    const struct source_bytes *self = (const struct source_bytes *)bytes;
    return bytes->kind == &source_tensor_kind && self->source == source ? self->tensor : NULL;
}

bool bytes_are_same(const struct bytes *a, const struct bytes *b)
{
    if (a->kind != &source_tensor_kind || b->kind != &source_tensor_kind)
        return a == b;
    return ((const struct source_bytes *)a)->tensor == ((const struct source_bytes *)b)->tensor;
}
