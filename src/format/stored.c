#include "format/stored.h"

#include <assert.h>

#include "format/shard.h"
#include "format/torch/strided.h"

bool stored_read(const struct source *source, const struct tensor *tensor, void *data, size_t size,
                 uint64_t offset)
{
    assert(!tensor->group);
    if (tensor->strided)
        return strided_read(source, tensor, data, size, offset);
    return shard_read(&source->shards.items[tensor->shard], data, size, tensor->offset + offset);
}
