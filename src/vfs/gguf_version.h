/*
 * What .as/gguf shows for one snapshot and one state of the companions. Converting a tokenizer is
 * dear, so the snapshot keeps the latest. A header is large, so only those that are open, and the
 * last that was asked for, are kept.
 */
#pragma once

#include "family/translation.h"
#include "vfs/snapshot.h"

struct gguf_typed {
    struct plan plan;
    struct layout layout;
    uint64_t size; /* 0 until it has been laid out once */
    unsigned readers;
};

struct gguf_version {
    atomic_uint references;
    uint64_t generation, stamp; /* the draft's and the companions', when it was made */
    uint64_t number;            /* it differs whenever the bytes may */
    int64_t time;
    struct gguf_base base;
    const char *refusal; /* why the model cannot be converted, or NULL */

    pthread_mutex_t lock; /* for these */
    struct gguf_typed typed[GGUF_TYPES];
};

/* A reference to the present one, which the snapshot must outlast. Takes the locks. */
MUST_CHECK struct gguf_version *gguf_version_take(struct vfs *vfs, struct snapshot *snapshot);
void gguf_version_unref(struct gguf_version *version);

static inline void gguf_version_unref_pointee(struct gguf_version **version)
{
    gguf_version_unref(*version);
}
#define AUTO_GGUF_VERSION CLEANUP(gguf_version_unref_pointee)

/* Both fail with EINVAL if the model cannot be converted. */
MUST_CHECK bool gguf_version_measure(struct gguf_version *version, size_t type, uint64_t *size);
MUST_CHECK struct gguf_typed *gguf_version_open(struct gguf_version *version, size_t type);
void gguf_version_close(struct gguf_version *version, struct gguf_typed *typed);
