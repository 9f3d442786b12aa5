/* The kinds of file that hold tensors. A new one is a folder here, and a row in container.c. */
#pragma once

#include "model/model.h"

struct shard;
struct source;
struct source_options;

/* A tensor's place in a header that is being written. */
struct header_entry {
    const char *name;
    const struct spec *spec;
    uint64_t offset, size; /* from the start of the data */
};

struct header_contents {
    const struct header_entry *entries;
    size_t count;
    const struct metadata *metadata; /* NULL to leave even its key out */
    size_t metadata_position;        /* how many entries come before it */
    uint64_t alignment;              /* of the start of the data */
    uint32_t version;                /* of the file that it succeeds, or 0 */
};

struct container {
    const char *name; /* for messages, such as "PyTorch checkpoint" */
    /* Whether a file that starts so is one. `head` has 512 bytes, and NULs behind `length`. */
    bool (*sniff)(const char *head, size_t length);
    /* Reads an open shard, and appends its tensors, its faults and its notices to the source. */
    bool (*read)(struct source *source, struct shard *shard, const struct source_options *options);
    /* Optional. Follows the last shard. */
    bool (*finish)(struct source *source, const struct source_options *options);
    /* Its tensors are views in a nest of objects, so -o key and -o untie apply. */
    bool has_views;
    bool has_checksums;
    /* Its names and keys are llama.cpp's. It has no index, no config and no ties. */
    bool is_gguf;
    /* Set if its metadata has types. Gives one to a pair from JSON, or fails with EINVAL. */
    bool (*give_type)(struct pair *pair, const struct pair *before, struct arena *arena);

    /* The rest is unset for one that stfs never writes. */
    const char *suffix;
    uint64_t last_data_start; /* the latest that loaders accept */
    /* Either the start of the data has this alignment, and the tensors have no gaps, */
    uint64_t alignment;
    /* or each tensor has the one that this finds, and the header lists them as they lie. */
    bool (*tensor_alignment)(const struct metadata *metadata, uint64_t *alignment);
    uint64_t least_padding; /* of a header, where that is more than the alignment needs */
    uint64_t most_room;     /* that a header gets for later changes, or 0 for any */
    /*
     * Appends all of a header but its end, and tells the earliest start of the data. Both of these
     * fail with EINVAL for what its loaders refuse.
     */
    bool (*begin_header)(struct buf *header, const struct header_contents *contents,
                         uint64_t *tight);
    /* Pads it so that the data starts there. Fails with EINVAL if that is too late. */
    bool (*end_header)(struct buf *header, const struct header_contents *contents,
                       uint64_t data_start);
};

extern const struct container gguf_container, safetensors_container, torch_container;

static inline bool container_is_written(const struct container *container)
{
    return container->begin_header;
}

/* The one that a file with this start is, or NULL. */
const struct container *container_of_head(const char *head, size_t length);
/* The one that stfs writes to a file of this name, or NULL. */
const struct container *container_of_name(const char *name);
