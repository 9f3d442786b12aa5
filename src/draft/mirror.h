/* Making the directory show a source, and the faces that its files then have. */
#pragma once

#include "draft/change.h"

enum mirror_mode {
    MIRROR_AFRESH,       /* every edit goes */
    MIRROR_AFTER_COMMIT, /* the new source has the tensors' bytes, and scratch files stay */
};

/*
 * Makes `source` the draft's. A node whose bytes stay the same is kept, so that its readers and its
 * cached pages carry on; any other is replaced. Scratch files that stay must not depend on the old
 * source. Needs the gate and an empty history, and takes the lock. A failure leaves a part done.
 */
MUST_CHECK bool mirror_source(struct draft *draft, struct source *source, enum mirror_mode mode);

/* The tensor that a metadata entry of the source ties `key` to, or NULL if that is no tie. */
const struct tensor *tie_target(const struct source *source, const char *key);
/* Whether the metadata is small enough for its ties to show, and `key` can name one. */
bool tie_is_possible(const struct source *source, const struct metadata *metadata, const char *key);

/* The face of a tensor's NAME.bin or NAME.json, or without a tensor of `__metadata__.json`. */
struct face mirror_face(const struct source *source, const struct tensor *tensor,
                        enum face_nature nature);
/* The face of a component's `__metadata__.json`. Release it. */
MUST_CHECK bool mirror_metadata_face(struct face *face, const struct source *source,
                                     size_t component);
/* The face of a symlink at `path` for the source's tie `key`, leading to `target`. Release it. */
MUST_CHECK bool mirror_tie_face(struct face *face, const struct source *source, const char *key,
                                const char *path, const char *target);

/* Adds the effects that turn a fresh mirror of its source into the draft. Needs the gate. */
MUST_CHECK bool mirror_difference(struct change *change, const struct draft *draft);
