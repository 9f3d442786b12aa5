/* From a tensor's name to its path in the directory, and back. */
#pragma once

#include "base/buf.h"

#define DATA_SUFFIX ".bin"
#define SPEC_SUFFIX ".json"
#define METADATA_FILE "__metadata__.json"
/* In the tree, this folder holds just the files that have been written into views. */
#define VIEWS_FOLDER ".as"
/* Files that stfs makes in the tree while it works. What a crash leaves of them can go. */
#define WORK_FILE_PREFIX ".stfs-work-"

/* Appends the path without an ending. With `tree`, dots become slashes. */
void buf_tensor_path(struct buf *path, const char *name, bool tree);

/* Appends the name that a path without its ending stands for. Not for a stand-in. */
void buf_tensor_name(struct buf *name, const char *path, size_t length);

/* Whether a name is empty, or too long for a file. Its path is then a stand-in. */
bool name_needs_stand_in(const char *name);
bool path_is_stand_in(const char *path, size_t length);
