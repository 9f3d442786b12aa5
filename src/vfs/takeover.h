/* Opening a file that is, or may have become, a view. See stand_ins.h. These take the locks. */
#pragma once

#include "vfs/views.h"

/* For a writer of a view. Fails with ESTALE, so that the kernel tries again, or with EROFS. */
bool takeover_ask_again(struct vfs *vfs, const struct view_inode *view);
/* As views_lookup(), but such a writer finds a stand-in. */
MUST_CHECK bool takeover_lookup(struct vfs *vfs, struct view_inode *folder, const char *name,
                                struct vfs_entry *entry);

/* These open any node. A stand-in first takes its view's place, as a copy of it or empty. */
MUST_CHECK bool takeover_open_writer(struct vfs *vfs, struct node *node, bool keep_bytes,
                                     struct writer *writer);
MUST_CHECK bool takeover_open_reader(struct vfs *vfs, struct node *node);
