/*
 * A split set: NAME-00001-of-0000N.gguf and the rest, each a whole GGUF file with three keys that
 * tell its place. The model's keys are in the first, which names the model. There is no index.
 */
#pragma once

#include "base/path.h"
#include "format/source.h"

/* The most files that a set can count. */
enum { SPLIT_LIMIT = UINT16_MAX };

/* What a file's keys say: how many files its set has, and which it is, from 0. */
struct split_place {
    uint64_t position, count;
};
/* A file that stands alone has a count of 1. */
struct split_place split_place_of(const struct metadata *metadata);
bool split_is_key(const char *key);
MUST_CHECK bool split_set_keys(struct metadata *metadata, struct split_place place,
                               uint64_t tensors, struct arena *arena);

/* What a name says. Records no error. */
bool split_place_of_name(const char *name, struct split_place *place);
/* The name of the file at that place, in the set of the file `name`, or the name of the only one.
 */
MUST_CHECK bool split_name(PATH_OUT(file), const char *name, struct split_place place);

/* Once a source has read its first file: fails unless the others can be found from its name. */
MUST_CHECK bool split_check_first(const struct source *source);
/* Fails with EINVAL unless the shard is the file that belongs in its place. */
MUST_CHECK bool split_check_member(const struct source *source, const struct shard *shard);
/* Once it has read them all: checks the count of tensors, and gives the model its keys. */
MUST_CHECK bool split_finish(struct source *source);
