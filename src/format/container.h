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
    bool has_typed_metadata;

    /* The rest is unset for one that stfs never writes. */
    const char *suffix;
    uint64_t alignment;       /* of the start of the data */
    uint64_t last_data_start; /* the latest that loaders accept */
    /* Appends all of a header but its end, and returns the earliest start of the data. */
    uint64_t (*begin_header)(struct buf *header, const struct header_contents *contents);
    /* Pads it so that the data starts there. Fails with EINVAL if that is too late. */
    bool (*end_header)(struct buf *header, uint64_t data_start);
};

extern const struct container safetensors_container, torch_container;

static inline bool container_is_written(const struct container *container)
{
    return container->begin_header;
}

/* The one that a file with this start is, or NULL. */
const struct container *container_of_head(const char *head, size_t length);
/* The one that stfs writes to a file of this name, or NULL. */
const struct container *container_of_name(const char *name);
