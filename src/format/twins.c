#include "format/twins.h"

static bool lies_in_file(const struct source *source, const struct tensor *tensor)
{
    uint64_t size = (uint64_t)source->shards.items[tensor->shard].status.st_size;
    return tensor_lies_in_file(tensor) && !tensor->lost && tensor->offset + tensor->size <= size;
}

bool twins_are_identical(const struct source *source, const struct tensor *a,
                         const struct tensor *b, uint64_t *budget, bool *identical)
{
    *identical = false;
    if (a->size != b->size || !spec_equal(&a->spec, &b->spec))
        return true;
    if (!a->size || (a->shard == b->shard && a->offset == b->offset)) {
        *identical = true;
        return true;
    }
    if (a->size > *budget || !lies_in_file(source, a) || !lies_in_file(source, b))
        return true;
    *budget -= a->size;
    return tensors_are_equal(a, b, identical);
}
