/* What an output folder gets from the source's: what is needed, and what -o carry matches. */
#pragma once

#include "workspace/workspace.h"

/* A file or a folder of the disk, as it was in the review. Its path lives as long as the plan. */
struct carried {
    const char *path;
    struct companion found;
};
typedef VEC(struct carried) carried_list;

/*
 * Fails with EINVAL unless a commit to `output`, or with NULL to the model's own, can honour each
 * of the GLOBs.
 */
MUST_CHECK bool carrying_check(struct setup setup, const struct source *source, const char *output,
                               const string_list *globs);
/* The same for a workspace. Takes the lock. */
MUST_CHECK bool carrying_check_globs(struct workspace *ws, const char *output,
                                     const string_list *globs);
