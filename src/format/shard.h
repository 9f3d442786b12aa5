/* Reading a shard, which fails once another program has changed its file. */
#pragma once

#include "format/source.h"

bool same_size_and_mtime(const struct stat *a, const struct stat *b);

/* Fails if the open file has been written to since it was opened. */
MUST_CHECK bool shard_check_intact(const struct shard *shard);
MUST_CHECK bool shard_read(const struct shard *shard, void *data, size_t size, uint64_t offset);
