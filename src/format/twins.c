#include "format/twins.h"

static bool lies_in_file(const struct source *source, const struct tensor *tensor)
{
    uint64_t size = (uint64_t)source->shards.items[tensor->shard].status.st_size;
    return !tensor->strided && !tensor->lost && tensor->offset + tensor->size <= size;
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
    size_t chunk = (size_t)min_u64(a->size, MIB);
    AUTO_FREE char *bytes = mem_alloc(2 * chunk);
    if (!bytes)
        return false;
    for (uint64_t at = 0; at < a->size; at += chunk) {
        size_t part = bytes_within(a->size, at, chunk);
        if (!source_read(source, a, bytes, part, at))
            return false;
        if (!source_read(source, b, bytes + chunk, part, at))
            return false;
        if (memcmp(bytes, bytes + chunk, part) != 0)
            return true;
    }
    *identical = true;
    return true;
}
