/* The same directory as a mount shows, but in a plain folder, for machines without FUSE. */
#pragma once

#include "workspace/workspace.h"

/* There until the last file is on disk, so that half a model is never packed as a whole one. */
#define UNFINISHED_MARK ".stfs-unpacking"
/* Lets pack tell a dtype of a newer format version from a typo. */
#define UNKNOWN_DTYPES ".stfs-dtypes"

/* unpack.c: writes the tree into `folder`, which is made if need be and must be empty. */
MUST_CHECK bool plain_unpack(struct workspace *ws, const char *folder);

/* pack.c: a workspace whose tree is `folder`, ready to be committed to `options->output`. */
MUST_CHECK struct workspace *plain_open(const char *folder, const struct model_options *options);
