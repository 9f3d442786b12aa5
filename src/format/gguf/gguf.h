/*
 * The GGUF file: "GGUF", a version, the counts of tensors and of keys, the keys, a record for each
 * tensor, and then the tensors in that order. The header and each tensor are padded to a multiple
 * of the alignment. Numbers are little-endian, and a shape has its last axis first.
 */
#pragma once

#include "format/source.h"

#define GGUF_SUFFIX ".gguf"
#define GGUF_MAGIC "GGUF"
#define GGUF_HEADER_LIMIT ((uint64_t)100000000)
#define GGUF_ALIGNMENT_KEY "general.alignment"
#define GGUF_ARCHITECTURE_KEY "general.architecture"
/* No field says where the data starts, so only a key can make room in a header. It holds spaces. */
#define GGUF_PADDING_KEY "stfs.padding"
/* A dtype that stfs does not know is called this, and its number. */
#define GGUF_UNKNOWN_DTYPE "GGML_"

enum {
    GGUF_FIRST_VERSION = 2,
    GGUF_LAST_VERSION = 3,
    GGUF_LEAST_PADDING = 8 + sizeof GGUF_PADDING_KEY - 1 + 4 + 8,
};

/* These are as `struct container` says. */
MUST_CHECK bool gguf_read(struct source *source, struct shard *shard,
                          const struct source_options *options);
MUST_CHECK bool gguf_alignment(const struct metadata *metadata, uint64_t *alignment);
MUST_CHECK bool gguf_begin_header(struct buf *header, const struct header_contents *contents,
                                  uint64_t *tight);
MUST_CHECK bool gguf_end_header(struct buf *header, const struct header_contents *contents,
                                uint64_t data_start);

/* These fail with EINVAL, saying how to mend it, for what ggml refuses. */
MUST_CHECK bool gguf_check_tensor(const char *name, const struct spec *spec);
MUST_CHECK bool gguf_check_key(const struct pair *pair);

/* Refuses an output that is one file, if just one of it and the source is GGUF. Takes NULL too. */
MUST_CHECK bool gguf_check_output(const struct source *source, const char *output);

/* The number of a type in a file. */
static inline uint32_t gguf_number_of(enum value_type type)
{
    return type - VALUE_U8;
}
