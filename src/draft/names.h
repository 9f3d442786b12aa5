/* From a tensor's name to its path in the directory, and back. */
#pragma once

#include "format/component.h"

#define DATA_SUFFIX ".bin"
#define SPEC_SUFFIX ".json"
#define METADATA_FILE "__metadata__.json"
/* In the tree, this folder holds just the files that have been written into views. */
#define VIEWS_FOLDER ".as"
/* See companion_edits.h. */
#define COMPANIONS_FOLDER VIEWS_FOLDER "/model"
#define COVERS_FOLDER VIEWS_FOLDER "/was"
#define FOLDER_COVER ".folder"

/* What decides a tensor's path besides its name. draft_naming() gives a draft's. */
struct naming {
    bool tree;                   /* dots become slashes */
    const struct source *source; /* each component of a pipeline is a folder; may be NULL */
};

/* Appends the path without an ending. */
void buf_tensor_path(struct buf *path, const char *name, struct naming naming);

/* Appends the name that a path without its ending stands for. Not for a stand-in. */
void buf_tensor_name(struct buf *name, const char *path, size_t length,
                     const struct source *source);

/* Whether a name is empty, or too long for a file. Its path is then a stand-in. */
bool name_needs_stand_in(const char *name);
bool path_is_stand_in(const char *path, size_t length);

/* The length of a path that has an ending, without it. For "%.*s". */
static inline int stem_length(const char *path)
{
    return (int)(strrchr(path, '.') - path);
}

/* The path that a file of the tensor `name` usually has. */
MUST_CHECK const char *usual_path(const char *name, struct naming naming, const char *suffix,
                                  struct arena *arena);
/* `path` with another ending. */
MUST_CHECK const char *sibling_path(const char *path, const char *suffix, struct arena *arena);
/* Where `path` is once `from` has been moved to `to`. A NULL path, from a failure, stays NULL. */
MUST_CHECK const char *moved_path(const char *path, const char *from, const char *to,
                                  struct arena *arena);

/* Appends the text by which a symlink at `link` reaches `target`. Both paths are from the root. */
void buf_relative_path(struct buf *text, const char *link, const char *target);
/* Appends the path that a symlink's text spells. False if that is outside the mount. */
bool buf_spelled_path(struct buf *path, const char *link, const char *text);
