/*
 * libmount's table of what the kernel does not know about a mount.
 *
 * For root, umount(8) takes an absolute path that the table does not list to be plain "fuse", and
 * calls no helper. Any line for the mountpoint makes it look up the full type. None of this is
 * worth failing for: without the line, `umount` merely does not wait.
 *
 * stfs edits the table itself, since libmount can remove a line only by its mountpoint.
 */
#pragma once

#include "base/mounts.h"

struct utab_line {
    char source[32]; /* unique, so that a daemon that ends never removes its successor's line */
    char point[PATH_MAX];
};

/* Returns whether it did: it takes root, and a helper for umount(8) to find. */
bool utab_add(struct utab_line *line, const char *mountpoint);
void utab_remove(const struct utab_line *line);

/* These cover the lines of utab_add(), and those in which mount(8) notes options like `user`. */
bool utab_lists(const struct mount_entry *mount);
void utab_forget(const struct mount_entry *mount);
