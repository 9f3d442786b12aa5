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

/* Reads the header of an open shard, and appends its tensors and its faults to the source. */
MUST_CHECK bool safetensors_read(struct source *source, struct shard *shard);

/* Builds a header, prefix included: begin, any number of members, end. */
void header_begin(struct buf *header);
void header_add_metadata(struct buf *header, const struct metadata *metadata);
void header_add_tensor(struct buf *header, const char *name, const struct spec *spec,
                       uint64_t offset, uint64_t size);
/* Where the data could start at the earliest if the header ended here. */
uint64_t header_tight_size(const struct buf *header);
/* Pads with spaces so that the data starts at `data_start`. Fails past the limit. */
MUST_CHECK bool header_end(struct buf *header, uint64_t data_start);
