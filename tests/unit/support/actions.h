/* Edits as data, so that the same one can be made to a workspace and to a snapshot. */
#pragma once

#include "support/snapshot.h"

enum verb { END, CREATE, WRITE, TRUNCATE, RENAME, REMOVE, SYNC };

struct action {
    enum verb verb;
    const char *path;    /* for SYNC, "." is the folder */
    size_t offset, size; /* TRUNCATE takes `size` */
    const char *text;    /* the new path, or what to write in place of `size` random bytes */
};

/* Opens and closes the file around the action, as the kernel would. */
MUST_CHECK bool act_on_workspace(struct workspace *ws, const struct action *action);
void act_on_snapshot(struct snapshot *snapshot, const struct action *action);

/* Opens as a mount does. NULL on failure. */
struct workspace *open_workspace(const char *source, struct model_options options);
struct node *find_node(struct workspace *ws, const char *path);
/* Follows symlinks. */
void check_file(struct workspace *ws, const char *path, const char *expected, bool flagged);
