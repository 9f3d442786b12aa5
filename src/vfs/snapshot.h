/* The whole model as it is staged at one moment, worked out by the code that a commit uses. */
#pragma once

#include "format/companions/companions.h"
#include "format/locate/folder.h"
#include "review/review.h"
#include "vfs/views.h"

/* What a snapshot can be asked to write. */
enum snapshot_text { NO_TEXT, TEXT_TENSOR_LIST, TEXT_SUMMARY, TEXT_KINDS };

struct snapshot {
    atomic_uint references;
    uint64_t generation;
    int64_t time;
    struct review review;         /* from review_preview() */
    struct buf texts[TEXT_KINDS]; /* only those that were asked for */
};

/* A reference to the present one, which is built if the model has changed. Takes the locks. */
MUST_CHECK struct snapshot *snapshot_take(struct vfs *vfs, enum snapshot_text text);
void snapshot_unref(struct snapshot *snapshot);
/* Whether the model is still as it says. Takes the lock. */
bool snapshot_is_current(const struct snapshot *snapshot, struct workspace *ws);

/* The text that a commit would give a config in place of its own, or NULL. It is borrowed. */
struct expr *snapshot_rewritten(const struct snapshot *snapshot, const char *path);

static inline void snapshot_unref_pointee(struct snapshot **snapshot)
{
    snapshot_unref(*snapshot);
}
#define AUTO_SNAPSHOT CLEANUP(snapshot_unref_pointee)

/* When the mount begins: notes which companions go with its weights. */
void snapshot_stamp_companions(struct vfs *vfs);
