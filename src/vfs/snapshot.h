/*
 * The weights as they are staged at one moment, worked out by the code that a commit uses. That
 * takes time for each tensor, so a snapshot outlasts edits of companions, and its plan's files may
 * be out of date.
 */
#pragma once

#include "format/locate/folder.h"
#include "review/review.h"
#include "vfs/views.h"

/* What a snapshot can be asked to write. */
enum snapshot_text { NO_TEXT, TEXT_TENSOR_LIST, TEXT_SUMMARY, TEXT_KINDS };

/* What .as/report.html was when it was last looked up. Its size is 0 before that. */
struct report_version {
    uint64_t generation, stamp; /* the draft's and the companions' */
    uint64_t number, size;
};

struct snapshot {
    atomic_uint references;
    uint64_t generation;
    int64_t time;
    struct review review;         /* from review_preview() */
    struct buf texts[TEXT_KINDS]; /* only those that were asked for */

    pthread_mutex_t gguf_lock;
    struct gguf_version *gguf;    /* NULL until .as/gguf is used */
    struct report_version report; /* under the registry's lock */
};

/* A reference to the present one, which is built if the weights have changed. Takes the locks. */
MUST_CHECK struct snapshot *snapshot_take(struct vfs *vfs, enum snapshot_text text);
void snapshot_unref(struct snapshot *snapshot);
/* Whether the weights are still as it says. Takes the lock. */
bool snapshot_is_current(const struct snapshot *snapshot, struct workspace *ws);

static inline void snapshot_unref_pointee(struct snapshot **snapshot)
{
    snapshot_unref(*snapshot);
}
#define AUTO_SNAPSHOT CLEANUP(snapshot_unref_pointee)

/* When the mount begins: notes which companions go with its weights. */
void snapshot_stamp_companions(struct vfs *vfs);
