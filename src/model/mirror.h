/* Making the tree show the source. All of it needs the lock exclusively. */
#pragma once

#include "model/workspace.h"

enum mirror_mode {
    MIRROR_AFRESH,       /* every edit goes */
    MIRROR_AFTER_COMMIT, /* the new source has the tensors' bytes, and scratch files stay */
};

/*
 * Makes `source` the workspace's. A node whose bytes stay the same is kept, so that its readers and
 * its cached pages carry on; any other is replaced by a new one. A failure leaves a part done.
 */
MUST_CHECK bool mirror_source(struct workspace *ws, struct source *source, enum mirror_mode mode);

/* Puts back the files of one tensor or tie of the source, or with METADATA_KEY the metadata. */
MUST_CHECK bool mirror_name(struct workspace *ws, const char *name);
/* Fails if a file or folder is in the way of those that `name` gets in this layout. */
MUST_CHECK bool mirror_check_room(const struct workspace *ws, const char *name);

/* The folder that holds the last part of `path`, made if need be; `*leaf` is that part. */
MUST_CHECK struct node *mirror_parent(struct workspace *ws, char *path, char **leaf);
/* Removes the folders that hold no file. */
MUST_CHECK bool mirror_prune(struct workspace *ws);

/* The tensor that a metadata entry ties `key` to, or NULL if that entry is no tie. */
const struct tensor *tie_target(const struct source *source, const char *key);
