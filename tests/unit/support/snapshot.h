/* A set of files in memory: what a folder, a workspace or a model holds, or should hold. */
#pragma once

#include "workspace/workspace.h"

struct item {
    char path[128];
    struct buf bytes;
    bool flagged;      /* stfs says that it may be half written */
    size_t identity;   /* stays through a rename */
    uint64_t unsynced; /* a bit for each block that has changed since the file's last sync */
};

struct snapshot {
    VEC(struct item) items;
};

struct item *snapshot_find(const struct snapshot *snapshot, const char *path);
/* An empty file, under a path that is free. */
struct item *snapshot_add(struct snapshot *snapshot, const char *format, ...) PRINTF(2);
void snapshot_remove(struct snapshot *snapshot, const char *path);
struct snapshot snapshot_copy(const struct snapshot *snapshot);
void snapshot_free(struct snapshot *snapshot);
#define AUTO_SNAPSHOT CLEANUP(snapshot_free)

/* Whether they agree on every file that is not scratch. */
bool same_model(const struct snapshot *a, const struct snapshot *b);
bool is_scratch(const struct item *item);

/* The working folder, sorted. As in `ls -F`, folders end in '/' and symlinks in '@'. */
struct snapshot snapshot_of_folder(void);
struct snapshot snapshot_of_workspace(struct workspace *ws);
/* The whole of a file, even if it is flagged. */
struct buf read_face(struct workspace *ws, const struct face *face);
