/* PyTorch checkpoints as sources. docs/dev/rules/sources.md says what they become. */
#pragma once

#include "format/source.h"

/* Reads an open shard, and appends its tensors, its faults and its notices to the source. */
MUST_CHECK bool checkpoint_read(struct source *source, struct shard *shard, const char *key);

/* Once all shards are read: sets their metadata and, with `tie`, drops each repeat of a view. */
MUST_CHECK bool checkpoint_finish(struct source *source, bool tie);

/* Whether the bytes start a pickle of protocol 2 or later. */
bool starts_like_pickle(const char *head, size_t length);
