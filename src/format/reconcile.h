/* Holds the tensors that a model's shards have against those that its index lists. */
#pragma once

#include "format/source.h"

/* Once the shards are read: leaves one tensor under each name, and records what disagrees. */
MUST_CHECK bool reconcile_with_index(struct source *source);
