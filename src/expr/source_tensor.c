#include "expr/leaves.h"

struct source_expr {
    struct expr expr;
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

static bool read_tensor(const struct expr *expr, void *data, size_t size, uint64_t offset)
{
    const struct source_expr *self = (const struct source_expr *)expr;
    return source_read(self->source, self->tensor, data, size, offset);
}

static bool locate_tensor(const struct expr *expr, uint64_t offset, struct span *span)
{
    const struct source_expr *self = (const struct source_expr *)expr;
    *span = span_of_tensor(self->source, self->tensor, offset, span->size);
    return true;
}

static void describe_tensor(const struct expr *expr, struct buf *record)
{
    record_word(record, ((const struct source_expr *)expr)->tensor->name);
}

static struct expr *restore_tensor(const struct stored_expr *stored)
{
    const char *name = record_next_word(stored->words);
    const struct tensor *tensor = source_find(stored->source, name);
    if (!tensor) {
        error_set(EINVAL, "the source has no tensor \"%s\"", name);
        return NULL;
    }
    return expr_of_tensor(stored->source, tensor);
}

static void destroy_tensor(struct expr *expr)
{
    source_unref(((struct source_expr *)expr)->source);
}

const struct expr_kind source_tensor_kind = {
    "tensor", read_tensor, locate_tensor, describe_tensor, restore_tensor, destroy_tensor,
};

struct expr *expr_of_tensor(struct source *source, const struct tensor *tensor)
{
    struct expr *expr = expr_new(
        (struct expr_recipe){&source_tensor_kind, sizeof(struct source_expr), tensor->size});
    if (!expr)
        return NULL;
    struct source_expr *self = (struct source_expr *)expr;
    self->source = source_ref(source);
    self->tensor = tensor;
    return expr;
}

const struct tensor *expr_as_tensor(const struct expr *expr, const struct source *source)
{
    const struct source_expr *self = (const struct source_expr *)expr;
    return expr->kind == &source_tensor_kind && self->source == source ? self->tensor : NULL;
}

bool expr_is_same(const struct expr *a, const struct expr *b)
{
    if (a->kind != &source_tensor_kind || b->kind != &source_tensor_kind)
        return a == b;
    return ((const struct source_expr *)a)->tensor == ((const struct source_expr *)b)->tensor;
}
