/* Numbered shards, such as model-00001-of-00003.safetensors, found by their names alone. */
#pragma once

#include "base/io.h"

/* Whether the name says that the file is one of several shards. */
bool is_numbered_shard(const char *name);

/* The name under which loaders look for the index of this numbered shard. */
MUST_CHECK bool shard_set_index_name(PATH_OUT(index), const char *shard);

/*
 * The shards beside `index` that an index of that name would list, if just one such set is
 * complete. Otherwise `shards` stays empty. The index need not exist.
 */
MUST_CHECK bool shard_set_find(const char *index, struct listing *shards);
