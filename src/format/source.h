/*
 * A model as it lies on disk, whatever its format: a list of tensors, its metadata, and the open
 * files that hold the bytes. What describes the model never changes, so any thread may read it.
 */
#pragma once

#include <stdatomic.h>

#include "base/access.h"
#include "format/index.h"
#include "format/metadata.h"
#include "tensor/stream.h"

struct tensor {
    const char *name;
    struct spec spec;
    uint64_t offset, size;         /* in its shard's file */
    const struct strided *strided; /* set if its bytes do not lie there as they are */
    uint32_t shard;
    bool lost; /* while opening: its bytes are missing, so it will be left out */
    bool late; /* stfs 0.1.0 opened its checkpoint without it, so no fingerprint covers it */
    const struct group *group; /* set if it is dequantised; `offset` is then that of its codes */
};

static inline bool tensor_lies_in_file(const struct tensor *tensor)
{
    return !tensor->strided && !tensor->group;
}

/* For qsort, over pointers to tensors: by shard, and then by offset. */
int compare_tensor_places(const void *left, const void *right);

/* A file's ctime, and a digest of all that can move it without changing the bytes. */
struct change_mark {
    int64_t ctime;
    uint64_t attributes;
};

/* One file of tensors. A model that is not sharded has one. */
struct shard {
    const char *name;   /* as the index or the user names it */
    struct file file;   /* closed if the shard is missing */
    struct stat status; /* when it was opened */
    struct change_mark mark;
    uint64_t data_start;
    struct metadata metadata;
    bool has_metadata;        /* its header has the key, even if it is empty */
    size_t metadata_position; /* how many tensors the header lists before it */
    bool damaged;             /* or dequantised: either way, no output keeps its header */
    bool cut_off;             /* it bears the mark of a commit in place */
    bool is_zip;              /* a checkpoint in the format that has checksums */
    bool late;                /* as for a tensor: stfs 0.1.0 could read nothing of it */
};

enum fault_kind {
    FAULT_WARNING,         /* loaders may refuse it, but it can be written as it is */
    FAULT_REPAIRABLE,      /* the reference would refuse it, but every tensor is intact */
    FAULT_UNREPRESENTABLE, /* a part of a checkpoint that cannot be read, or held in safetensors */
    FAULT_DATA_MISSING,
    FAULT_KINDS,
};

struct fault {
    enum fault_kind kind;
    const char *message;
};

enum index_origin {
    INDEX_READ,    /* it decides which shards count */
    INDEX_STALE,   /* none of its shards is there, so a complete set beside it counts */
    INDEX_MISSING, /* there is no such file, and it is made up from a complete set */
};

/* See format/component.h. */
struct component {
    const char *prefix;         /* such as "unet/" */
    const struct source *model; /* the component by itself, whose names lack the prefix */
    uint32_t first_shard;
};

struct source {
    atomic_uint references;
    const char *path;           /* the file that names the model: the index, or its only file */
    VEC(struct tensor) tensors; /* shard by shard, in header order */
    struct map by_name;
    VEC(struct shard) shards;
    struct metadata metadata; /* the keys on which all shards agree */

    VEC(struct component) components; /* a pipeline's, which own its files and its windows */
    string_list listed_folders;       /* of all its components, with weights or without */

    struct index *index; /* NULL unless sharded; a pipeline leaves that to its components */
    struct stat index_status;
    bool index_damaged;
    enum index_origin index_origin;
    struct metadata index_ties; /* those that the index notes, which `metadata` has too */

    bool as_released;      /* see struct source_options */
    bool salvaging;        /* see source_salvage() */
    bool folder_was_named; /* so its folder is a part of it, as that of an index is */
    mode_t denied;         /* in a mount: the permissions that the model behind it lacks */

    VEC(struct fault) faults; /* the first few of each kind */
    size_t fault_counts[FAULT_KINDS];
    string_list lost; /* the tensors whose bytes are missing, or that cannot be represented */

    bool is_checkpoint;      /* PyTorch's: never written, and no model for an output's files */
    bool is_verified;        /* see struct source_options */
    string_list notices;     /* what it holds besides the model, which is no fault */
    struct windows *windows; /* for strided reads; it has its own lock */
    struct dense *dense;     /* the groups of its dequantised tensors */
    const char *misreading;  /* if it is unrefined: why its values are in doubt */
    struct arena arena;
};

/* Which model to take from a folder or a checkpoint. Other sources ignore these. */
struct source_options {
    const char *key; /* the top-level key of the model; "" for all, NULL for any state_dict */
    bool untie;
    bool verify; /* the checksums of a checkpoint, whose damaged tensors are then lost */
    /* For edits that stfs 0.1.0 staged: it knew no tie in an index, and added no "format". */
    bool as_released;
    const char *variant; /* such as "fp16", or NULL */
    bool dequantize;
    const struct dtype *dense_dtype; /* for that, or NULL for the config's */
    bool unrefined;                  /* for that; see format/quant/survey.h */
};

/* Opens the file that locate_model() found. Damage is listed in `faults`; a non-model fails. */
MUST_CHECK struct source *source_open(const char *path);
MUST_CHECK struct source *source_open_with(const char *path, struct source_options options);
/* For -o repair: also opens shards whose index is missing, and a header over the limit. */
MUST_CHECK struct source *source_salvage(const char *path, struct source_options options);
bool source_looks_like_adapter(const struct source *source);
/* One with no files and no tensors. */
MUST_CHECK struct source *source_new(const char *path);
struct source *source_ref(struct source *source);
void source_unref(struct source *source);

static inline void source_unref_pointee(struct source **source)
{
    source_unref(*source);
}
#define AUTO_SOURCE CLEANUP(source_unref_pointee)

static inline const struct tensor *source_find(const struct source *source, const char *name)
{
    uint32_t position = map_get(&source->by_name, name);
    return position == NOT_FOUND ? NULL : &source->tensors.items[position];
}

static inline uint32_t source_position(const struct source *source, const struct tensor *tensor)
{
    return (uint32_t)(tensor - source->tensors.items);
}

/* Whether its path names a file that only lists others. */
static inline bool source_is_listed(const struct source *source)
{
    return source->index || source->components.count;
}

/* Such a source is never written. */
bool source_is_dequantised(const struct source *source);

/* Who may read all of the model now. */
MUST_CHECK bool source_access(const struct source *source, struct access *access);

/* Reads a part of a tensor. Fails, never returning other bytes, if its file has been changed. */
MUST_CHECK bool source_read(const struct source *source, const struct tensor *tensor, void *data,
                            size_t size, uint64_t offset);

/* A reader of one tensor, for as long as `place` lives. */
struct source_tensor {
    const struct source *source;
    const struct tensor *tensor;
};
struct tensor_reader source_reader(struct source_tensor *place);

/* For the readers of each format. */
MUST_CHECK bool source_add_fault(struct source *source, enum fault_kind kind, const char *format,
                                 ...) PRINTF(3);
/* Counts a part of a checkpoint that may hold tensors as lost, under a copy of `name`. */
MUST_CHECK bool source_add_unread(struct source *source, const char *name, const char *format, ...)
    PRINTF(3);
MUST_CHECK bool source_add_notice(struct source *source, const char *format, ...) PRINTF(2);
