/* Reading a shard, which fails once another program has changed its file. */
#pragma once

#include "format/source.h"

/* Fails if the file is missing, or has been written to since it was opened. */
MUST_CHECK static inline bool shard_check_intact(const struct shard *shard)
{
    return shard->bytes ? source_file_check(expr_as_source_file(shard->bytes))
                        : FAIL(ENOENT, "the shard %s is missing", shard->name);
}

/* The range lies inside the file as it was opened. */
MUST_CHECK static inline bool shard_read(const struct shard *shard, void *data, size_t size,
                                         uint64_t offset)
{
    return expr_read(shard->bytes, data, size, offset);
}
