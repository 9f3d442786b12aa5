#include "model/tensor.h"

#include "base/report.h"
#include "expr/excerpt.h"

int compare_tensor_places(const void *left, const void *right)
{
    const struct tensor *a = *(const struct tensor *const *)left;
    const struct tensor *b = *(const struct tensor *const *)right;
    return a->shard != b->shard ? compare_u64(a->shard, b->shard)
                                : compare_u64(a->offset, b->offset);
}

bool tensor_read(const struct tensor *tensor, void *data, size_t size, uint64_t offset)
{
    assert(bytes_within(tensor->size, offset, size) == size);
    return expr_read(tensor->expr, data, size, tensor->start + offset);
}

bool tensor_locate(const struct tensor *tensor, uint64_t offset, uint64_t size, struct span *span)
{
    return expr_locate(tensor->expr, tensor->start + offset, size, span);
}

static bool read_for_reader(void *tensor, void *data, size_t size, uint64_t offset)
{
    return tensor_read(tensor, data, size, offset);
}

struct tensor_reader tensor_reader(const struct tensor *tensor)
{
    return (struct tensor_reader){&tensor->spec, {read_for_reader, (void *)tensor, tensor->size}};
}

struct expr *tensor_expr(const struct tensor *tensor)
{
    if (!tensor->start && tensor->size == expr_size(tensor->expr))
        return expr_ref(tensor->expr);
    return expr_excerpt(tensor->expr, tensor->size ? tensor->start : 0, tensor->size);
}

bool tensors_are_equal(const struct tensor *a, const struct tensor *b, bool *are_equal)
{
    *are_equal = a->size == b->size && spec_same_dtype(&a->spec, &b->spec) &&
                 spec_same_shape(&a->spec, &b->spec);
    if (!*are_equal || !a->size || (a->expr == b->expr && a->start == b->start))
        return true;
    AUTO_HELD struct expr *held_a = expr_hold(a->expr);
    AUTO_HELD struct expr *held_b = expr_hold(b->expr);
    size_t chunk = (size_t)min_u64(a->size, 128 * KIB);
    AUTO_FREE char *bytes = mem_alloc(2 * chunk);
    for (uint64_t at = 0; bytes && *are_equal && at < a->size; at += chunk) {
        size_t part = bytes_within(a->size, at, chunk);
        if (!tensor_read(a, bytes, part, at) || !tensor_read(b, bytes + chunk, part, at) ||
            !progress_add(0))
            return false;
        *are_equal = memcmp(bytes, bytes + chunk, part) == 0;
    }
    return bytes;
}
