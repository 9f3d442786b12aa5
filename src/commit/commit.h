/* Turning the staged edits into the model. Takes the locks that it needs. */
#pragma once

#include "workspace/workspace.h"

struct commit_request {
    bool force;      /* allow a model that has lost every tensor */
    bool last;       /* the workspace is about to close: scratch files leave, and nobody reads on */
    bool unattended; /* nobody asked for this commit but by unmounting */
    bool ends_mount; /* the mount is unmounted next */
    bool backup;     /* as -o backup, for this commit */
    bool in_place;   /* as -o inplace, for this commit */
    const char *output; /* save here instead, and from now on; absolute */
    uint64_t shard_size;
    string_list carry;    /* as -o carry, for this commit; borrowed */
    warning_set accepted; /* beside those that the workspace accepts */
    struct buf *saved;    /* if set, it gets the path that was saved, if any was */
};

/* On failure the edits are still staged, and notices have told the problems and warnings. */
MUST_CHECK bool commit(struct workspace *ws, struct commit_request request);
