/* Turning the staged edits into the model. Takes the locks that it needs. */
#pragma once

#include "edit/cast.h"

struct commit_request {
    bool force;      /* allow a model that has lost every tensor */
    bool last;       /* the workspace is about to close: scratch files leave, and nobody reads on */
    bool unattended; /* nobody asked for this commit but by unmounting */
    bool ends_mount; /* the mount is unmounted next */
    bool is_copy;  /* it only writes `output`, which the caller has locked, and nothing else changes
                    */
    bool backup;   /* as -o backup, for this commit */
    bool in_place; /* as -o inplace, for this commit */
    const char *output; /* save here instead, and from now on; absolute */
    uint64_t shard_size;
    mode_t umask;             /* of the command that asks for a copy */
    string_list carry;        /* as -o carry, for this commit; borrowed */
    warning_set accepted;     /* beside those that the workspace accepts */
    struct cast_result *cast; /* if set, the output gets this cast of the chosen tensors */
    struct choice choice;
    struct buf *saved; /* if set, it gets the path that was saved, if any was */
    /* If set, it is asked last thing before an output gets its name. */
    bool (*check_source)(void *context);
    void *context;
};

/* On failure the edits are still staged, and the problems and warnings have been reported as
 * notices. */
MUST_CHECK bool commit(struct workspace *ws, struct commit_request request);
