/*
 * What stands in place of a file's first eight bytes while a commit writes into it. Read as the
 * length of a header, in 64 bits or in 32, it is absurd, and it is not GGUF's magic. So every
 * loader refuses the file.
 */
#pragma once

#include "format/source.h"

enum { COMMIT_MARK_SIZE = 8, COMMIT_TOKEN_MASK = 0xFFFFFF };

struct commit_mark {
    uint64_t token;         /* says which commit it is; within COMMIT_TOKEN_MASK */
    uint64_t header_length; /* what the eight bytes said before; for GGUF, its version */
};

/* A safetensors header that is as short as a version has nothing that a commit could change. */
bool commit_mark_is_of_gguf(struct commit_mark mark);
/* The `header_length` of a shard's mark. */
uint64_t commit_mark_length_of(const struct shard *shard);
/* The eight bytes that it stands in place of, as a little-endian number. */
uint64_t commit_mark_covered(struct commit_mark mark);

/* The eight bytes, as a little-endian number. */
uint64_t commit_mark_encode(struct commit_mark mark);
/* False if they are no mark. */
bool commit_mark_decode(uint64_t prefix, struct commit_mark *mark);

/* For the reader of a marked shard. Fails with EUCLEAN, unless the source is being salvaged. */
MUST_CHECK bool commit_mark_judge(struct source *source, struct shard *shard);
/* Fails for a source with a marked shard. If the user has asked for a repair, it only warns. */
MUST_CHECK bool commit_mark_check_consent(const struct source *source, bool repair);
