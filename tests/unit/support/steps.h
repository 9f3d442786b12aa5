/* Edits as data, so that the same one can be made to a workspace and to a snapshot. */
#pragma once

#include "support/snapshot.h"

enum action { END, CREATE, WRITE, TRUNCATE, RENAME, REMOVE, SYNC };

struct step {
    enum action action;
    const char *path;    /* for SYNC, "." is the folder */
    size_t offset, size; /* TRUNCATE takes `size` */
    const char *text;    /* the new path, or what to write in place of `size` random bytes */
};

/* Opens and closes the file around the step, as the kernel would. */
MUST_CHECK bool step_workspace(struct workspace *ws, const struct step *step);
void step_snapshot(struct snapshot *snapshot, const struct step *step);

/* Opens as a mount does. NULL on failure. */
struct workspace *open_workspace(const char *source, struct model_options options);
struct node *find_node(struct workspace *ws, const char *path);
