#include "format/source_tensor.h"

struct source_expr {
    struct expr expr;
    struct source *source;
    const struct tensor *tensor;
};

static const struct tensor *tensor_of(const struct expr *expr)
{
    return ((const struct source_expr *)expr)->tensor;
}

static bool read_tensor(const struct expr *expr, void *data, size_t size, uint64_t offset)
{
    return source_read(((const struct source_expr *)expr)->source, tensor_of(expr), data, size,
                       offset);
}

static bool locate_tensor(const struct expr *expr, uint64_t offset, struct span *span)
{
    return tensor_locate(tensor_of(expr), offset, span->size, span);
}

static bool is_same_tensor(const struct expr *a, const struct expr *b)
{
    return tensor_of(a) == tensor_of(b);
}

static void describe_tensor(const struct expr *expr, struct buf *record)
{
    record_word(record, tensor_of(expr)->name);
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
    "tensor",       read_tensor,    locate_tensor,  describe_tensor,
    restore_tensor, destroy_tensor, is_same_tensor,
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
