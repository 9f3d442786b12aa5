/*
 * A model as it lies on disk, whatever its container: the model, the open files that hold it, and
 * what is wrong with them. What describes the model never changes, so any thread may read it.
 */
#pragma once

#include <stdatomic.h>

#include "base/access.h"
#include "format/container.h"
#include "format/index.h"
#include "model/model.h"

/* A file's ctime, and a digest of all that can move it without changing the bytes. */
struct change_mark {
    int64_t ctime;
    uint64_t attributes;
};

/* One file of tensors. A model that is not sharded has one. */
struct shard {
    const char *name;   /* as the index or the user names it */
    struct expr *bytes; /* of the whole file, or NULL if the shard is missing; the model owns it */
    struct file file;   /* these two are that expression's */
    struct stat status;
    struct change_mark mark;
    uint64_t data_start;
    uint32_t version;    /* of a GGUF file, and 0 for any other */
    size_t tensor_count; /* as stored, without the lost ones */
    struct metadata metadata;
    bool has_metadata;        /* its header has the key, even if it is empty */
    size_t metadata_position; /* how many tensors the header lists before it */
    bool needs_new_header;    /* its own is damaged, or tells of tensors that the model lacks */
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
    const char *prefix;          /* such as "unet/" */
    const struct source *source; /* the component by itself, whose names lack the prefix */
    uint32_t first_shard;
};

struct source {
    atomic_uint references;
    const char *path; /* the file that names the model: the index, or its only file */
    /* Its tensors come shard by shard, in header order. It has the metadata that all agree on. */
    struct model model;
    VEC(struct shard) shards;
    /* If its shards differ, that of one which stfs cannot write. */
    const struct container *container;

    VEC(struct component) components; /* a pipeline's, which own its files */
    string_list listed_folders;       /* of all its components, with weights or without */

    struct index *index; /* NULL unless sharded; a pipeline leaves that to its components */
    struct stat index_status;
    bool index_damaged;
    enum index_origin index_origin;
    struct metadata index_ties; /* those that the index notes, which the model's metadata has too */

    bool as_released;           /* see struct source_options */
    bool salvaging;             /* see struct source_options */
    bool folder_was_named;      /* so its folder is a part of it, as that of an index is */
    mode_t denied;              /* in a mount: the permissions that the model behind it lacks */
    const char *vouched_dtypes; /* unknown ones that it has no tensor of, as JSON strings */

    VEC(struct tensor) without_data; /* those of the lost tensors that a header describes */
    VEC(struct fault) faults;        /* the first few of each kind */
    size_t fault_counts[FAULT_KINDS];

    bool is_dequantised;    /* so it is never written */
    bool is_verified;       /* see struct source_options */
    string_list notices;    /* what it holds besides the model, which is no fault */
    const char *misreading; /* if it is unrefined: why its values are in doubt */
    struct arena arena;
};

/* Which model to take from a folder or a checkpoint. Other sources ignore these. */
struct source_options {
    const char *key; /* the top-level key of the model; "" for all, NULL for any state_dict */
    bool untie;
    bool for_repair; /* also shards whose index is missing, and a header over the limit */
    bool alone;      /* a file of a split set, without the others */
    bool verify;     /* the checksums of a checkpoint, whose damaged tensors are then lost */
    /* For edits that stfs 0.1.0 staged: it knew no tie in an index, and added no "format". */
    bool as_released;
    const char *variant; /* such as "fp16", or NULL */
    bool dequantize;
    const struct dtype *dense_dtype; /* for that, or NULL for the config's */
    bool unrefined;                  /* for that; see quant/survey.h */
};

/* Opens the file that locate_model() found. Damage is listed in `faults`; a non-model fails. */
MUST_CHECK struct source *source_open(const char *path);
MUST_CHECK struct source *source_open_with(const char *path, struct source_options options);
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
    return model_find(&source->model, name);
}

static inline uint32_t source_position(const struct source *source, const struct tensor *tensor)
{
    return model_position(&source->model, tensor);
}

/* Whether stfs can save it in the container that it has. */
static inline bool source_is_writable(const struct source *source)
{
    return container_is_written(source->container);
}

static inline bool source_is_gguf(const struct source *source)
{
    return source->container->is_gguf;
}

/* See format/gguf/split.h. */
static inline bool source_is_split(const struct source *source)
{
    return source_is_gguf(source) && source->shards.count > 1;
}

/* Whether its path names a file that only lists others. */
static inline bool source_is_listed(const struct source *source)
{
    return source->index || source->components.count;
}

/* Whether it has other files than the one that its path names. */
static inline bool source_has_parts(const struct source *source)
{
    return source_is_listed(source) || source_is_split(source);
}

/* Who may read all of the model now. */
MUST_CHECK bool source_access(const struct source *source, struct access *access);

/* As tensor_read(), but fails once its file has changed, even if the bytes are in the cache. */
MUST_CHECK bool source_read(const struct source *source, const struct tensor *tensor, void *data,
                            size_t size, uint64_t offset);

/* For the readers of each format. */
MUST_CHECK bool source_add_fault(struct source *source, enum fault_kind kind, const char *format,
                                 ...) PRINTF(3);
/* Counts a part of a checkpoint that may hold tensors as lost, under a copy of `name`. */
MUST_CHECK bool source_add_unread(struct source *source, const char *name, const char *format, ...)
    PRINTF(3);
MUST_CHECK bool source_add_notice(struct source *source, const char *format, ...) PRINTF(2);
