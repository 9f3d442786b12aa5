/*
 * The safetensors file: eight bytes of header length (little-endian), that much JSON, then the
 * tensors' bytes with no gap between or after them. Offsets in the JSON count from its end.
 */
#pragma once

#include "format/source.h"

#define HEADER_LIMIT ((uint64_t)100000000)
/* The longest header that -o repair reads, to split its tensors among shards. */
#define SALVAGE_LIMIT (4 * HEADER_LIMIT)
#define HEADER_PREFIX ((uint64_t)8)
#define SAFETENSORS_SUFFIX ".safetensors"

/* These are as `struct container` says. A header includes the prefix, and is padded with spaces. */
MUST_CHECK bool safetensors_read(struct source *source, struct shard *shard,
                                 const struct source_options *options);
MUST_CHECK bool header_begin(struct buf *header, const struct header_contents *contents,
                             uint64_t *tight);
MUST_CHECK bool header_end(struct buf *header, const struct header_contents *contents,
                           uint64_t data_start);
