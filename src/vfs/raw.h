/* The real files of the tree. Each function is its namesake in vfs.h, for a node. */
#pragma once

#include "vfs/vfs.h"

/* An id is the node's address, which stays valid for as long as the kernel holds a lookup. */
static inline struct node *node_of(const struct vfs *vfs, vfs_id id)
{
    return id == VFS_ROOT ? vfs->draft->tree.root : (struct node *)(uintptr_t)id;
}

/* These need the gate or the lock. */
MUST_CHECK bool raw_describe(const struct vfs *vfs, const struct node *node,
                             struct vfs_entry *entry);
MUST_CHECK bool raw_hand_out(const struct vfs *vfs, struct node *node, struct vfs_entry *entry);
MUST_CHECK bool raw_read_link(const struct node *link, PATH_OUT(target));

MUST_CHECK bool raw_lookup(struct vfs *vfs, struct node *folder, const char *name,
                           struct vfs_entry *entry);
/* All but the size. */
MUST_CHECK bool raw_set_attributes(struct vfs *vfs, struct node *node, const struct stat *wanted,
                                   unsigned which);
/* Without "." and "..". */
MUST_CHECK bool raw_list(struct vfs *vfs, struct node *folder, uint64_t cookie, bool looking_up,
                         vfs_lister *add, void *context);

/* These need the gate. */
MUST_CHECK bool raw_make(struct vfs *vfs, struct node *folder, const char *name, mode_t mode,
                         const char *target, struct vfs_entry *entry);
MUST_CHECK bool raw_remove(struct vfs *vfs, struct node *folder, const char *name);
MUST_CHECK bool raw_rename(struct vfs *vfs, struct node *folder, const char *name,
                           struct node *new_folder, const char *new_name, bool replace);
