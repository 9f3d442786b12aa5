#pragma once

#include "vfs/vfs.h"

/* An id is the node's address, which stays valid for as long as the kernel holds a lookup. */
static inline struct node *node_of(const struct vfs *vfs, vfs_id id)
{
    return id == VFS_ROOT ? vfs->ws->tree.root : (struct node *)(uintptr_t)id;
}
