/* Paths in fixed buffers. An output may be the same buffer as an input. */
#pragma once

#include <limits.h>

#include "base/error.h"

#define PATH_OUT(name) char name[static PATH_MAX]

MUST_CHECK bool path_format(PATH_OUT(path), const char *format, ...) PRINTF(2);
MUST_CHECK bool path_copy(PATH_OUT(path), const char *from);
MUST_CHECK bool path_join(PATH_OUT(path), const char *folder, const char *name);

const char *path_name(const char *path);
void path_folder(PATH_OUT(folder), const char *path);
MUST_CHECK bool path_sibling(PATH_OUT(path), const char *of, const char *name);

/* Absolute, with every symlink resolved. The file must exist. */
MUST_CHECK bool path_real(PATH_OUT(real), const char *path);
/* Absolute, with the folder resolved but not the last part, which need not exist. */
MUST_CHECK bool path_in_real_folder(PATH_OUT(absolute), const char *path);

/* The way to `to` from the folder of `from`. Both are absolute, and that folder is resolved. */
MUST_CHECK bool path_relative(PATH_OUT(way), const char *from, const char *to);
/* False unless `path` is a symlink. The two must be different buffers. */
bool path_read_link(const char *path, PATH_OUT(target));
/* Turns the path of a symlink into that of what it names, in its real folder. Else false. */
bool path_follow_once(PATH_OUT(path));
enum { SYMLINK_LIMIT = 40 };

/* Whether anything has this name, a dangling symlink included. */
bool path_exists(const char *path);
bool path_is_folder(const char *path);
/* Whether `path` is `folder` or lies below it. Both are resolved, and start at one place. */
bool path_within(const char *path, const char *folder);

/* The first of PATH, PATH.1, PATH.2, ... that does not exist. */
MUST_CHECK bool path_unused(PATH_OUT(unused), const char *path);
