/* What vfs.c needs of the open files. */
#pragma once

#include "vfs/vfs.h"

/* A handle that has no file yet. It must not be made inside the gate. */
MUST_CHECK struct handle *handle_begin(struct vfs *vfs, int flags);
/* Returns the handle if it has got its file, and frees it if not. */
MUST_CHECK struct handle *handle_finish(struct vfs *vfs, struct handle *handle, bool opened);

void vfs_forget_handles(struct vfs *vfs);
