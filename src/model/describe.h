/* Which tensor a NAME.bin is. Needs the lock, at least shared. */
#pragma once

#include "model/nodes.h"

struct description {
    const char *name;        /* NULL if even that cannot be told */
    const struct spec *spec; /* likewise */
    uint64_t size;
    const struct node *culprit; /* the file to blame for a failure */
};

/*
 * Fails with EINVAL if the file and its NAME.json do not make a sound tensor, which is the user's
 * to mend, and with another code if they cannot be read. What it fills in lives in `arena` or the
 * source.
 */
MUST_CHECK bool describe_tensor(const struct workspace *ws, const struct node *data,
                                struct description *found, struct arena *arena);

/* The name that a file's path spells. Fails with EINVAL if no tensor may have it. */
MUST_CHECK const char *describe_name(const struct workspace *ws, const struct node *node,
                                     struct arena *arena);

/* Fails with EINVAL if the writing of a file was cut off. */
MUST_CHECK bool describe_check_whole(const struct node *node);
