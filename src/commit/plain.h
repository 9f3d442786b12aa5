/* The same directory as a mount shows, but in a plain folder, for machines without FUSE. */
#pragma once

#include "draft/draft.h"

/* There until the last file is on disk, so that half a model is never packed as a whole one. */
#define UNFINISHED_MARK ".stfs-unpacking"
/* Lets pack tell a dtype of a newer format version from a typo. */
#define UNKNOWN_DTYPES ".stfs-dtypes"

/* unpack.c: writes what a mount of the source would show into a new or empty `folder`. */
MUST_CHECK bool plain_unpack(struct source *source, bool nested, const char *folder);

/* pack.c: makes `folder` the tree of an empty draft. Needs the gate. */
MUST_CHECK bool plain_load(struct draft *draft, const char *folder, const char *output);
