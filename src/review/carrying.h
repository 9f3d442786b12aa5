/* What an output folder gets from the source's folder: what is needed, and what -o carry matches.
 */
#pragma once

#include "format/companions/companions.h"

/* A file or a folder of the disk, as it was in the review. Its path lives as long as the plan. */
struct carried {
    const char *path;
    struct companion found;
};
typedef VEC(struct carried) carried_list;

struct workspace;

/*
 * Fails with EINVAL unless a commit to `output`, or with NULL to the workspace's own, can honour
 * each of the GLOBs. Takes the lock.
 */
MUST_CHECK bool carrying_check_globs(struct workspace *ws, const char *output,
                                     const string_list *globs);
