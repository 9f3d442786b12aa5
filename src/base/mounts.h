/* The stfs mounts that the kernel lists for this process. Looking never touches a mount. */
#pragma once

#include <sys/types.h>

#include "base/buf.h"
#include "base/path.h"

#define FILESYSTEM_TYPE "fuse.stfs"

struct mount_entry {
    char point[PATH_MAX], source[PATH_MAX];
    unsigned major, minor;
    uid_t owner;
    bool read_only;
};

/* Each returns whether there is one, and records no error. Paths are absolute and resolved. */
bool mounts_find_at(const char *point, struct mount_entry *found);
bool mounts_find_writer(const char *source, struct mount_entry *found);
/* The mount that `path` lies in, or is the root of. */
bool mounts_find_around(const char *path, struct mount_entry *found);
/* In how many places a mount that was found earlier is now: it can be moved, bound or gone. */
size_t mounts_count(const struct mount_entry *mount);

/* Several can have one source, if they write to different outputs. A bind mount counts once. */
typedef VEC(struct mount_entry) mount_list;
MUST_CHECK bool mounts_list_writers(const char *source, mount_list *mounts);
/* Appends their mountpoints, joined by "and". */
void buf_writers(struct buf *out, const char *source);

/*
 * Whether the last part of `path` is, or leads by symlinks into, another stfs mount than the one
 * that its folder may lie in. A daemon that followed such a path could wait for itself for ever.
 */
bool mounts_lie_behind(const char *path);
