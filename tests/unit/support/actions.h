/* Edits as data, so that the same one can be made to a workspace and to a snapshot. */
#pragma once

#include "support/seam.h"
#include "support/snapshot.h"

enum verb {
    END,
    CREATE,
    WRITE,
    TRUNCATE,
    RENAME,
    REMOVE,
    SYNC,
    /* The rest are stfs commands. */
    CAST,    /* of the BF16 tensor `path`, to F32 */
    DISCARD, /* `path` is a pattern for the names of tensors */
    UNDO,    /* of `size` steps */
    REDO,
};

struct action {
    enum verb verb;
    const char *path;    /* for SYNC, "." is the folder */
    size_t offset, size; /* TRUNCATE takes `size` */
    const char *text;    /* the new path, or what to write in place of `size` random bytes */
    uint32_t seed;       /* for other random bytes in the same range */
    bool ends_step;      /* as a pause after it would */
};

static inline bool is_command(const struct action *action)
{
    return action->verb >= CAST;
}

static inline bool changes_bytes(const struct action *action)
{
    return action->verb == WRITE || action->verb == TRUNCATE;
}

/* Opens and closes the file around the action, as the kernel would. */
MUST_CHECK bool act_on_workspace(struct workspace *ws, const struct action *action);
/* The same, with the `nth` call failing. `*struck` says whether there were that many. */
MUST_CHECK bool act_with_fault(struct workspace *ws, const struct action *action,
                               struct injection injection, size_t nth, bool *struck);
/* Not for a discard, an undo or a redo, which depend on earlier states. */
void act_on_snapshot(struct snapshot *snapshot, const struct action *action);

/* Opens as a mount does. NULL on failure. */
struct workspace *open_workspace(const char *source, struct model_options options);
struct node *find_node(struct workspace *ws, const char *path);
/* Follows symlinks. */
void check_file(struct workspace *ws, const char *path, const char *expected, bool flagged);
