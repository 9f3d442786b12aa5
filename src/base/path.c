#include "base/path.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

bool path_format(PATH_OUT(path), const char *format, ...)
{
    char text[PATH_MAX];
    va_list args;
    va_start(args, format);
    int length = vsnprintf(text, sizeof text, format, args);
    va_end(args);
    if (length < 0 || length >= PATH_MAX)
        return FAIL(ENAMETOOLONG, "%.200s...: the path is too long", text);
    memcpy(path, text, (size_t)length + 1);
    return true;
}

bool path_copy(PATH_OUT(path), const char *from)
{
    return path_format(path, "%s", from);
}

bool path_join(PATH_OUT(path), const char *folder, const char *name)
{
    return path_format(path, "%s%s%s", folder, ends_with(folder, "/") ? "" : "/", name);
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

void path_folder(PATH_OUT(folder), const char *path)
{
    size_t length = (size_t)min_u64((size_t)(path_name(path) - path), PATH_MAX - 1);
    if (length > 1)
        length--;
    memmove(folder, length ? path : ".", length ? length : 1);
    folder[length ? length : 1] = '\0';
}

bool path_sibling(PATH_OUT(path), const char *of, const char *name)
{
    return path_format(path, "%.*s%s", (int)(path_name(of) - of), of, name);
}

bool path_real(PATH_OUT(real), const char *path)
{
    char resolved[PATH_MAX];
    return realpath(path, resolved) ? path_copy(real, resolved) : FAIL_ERRNO("%s", path);
}

bool path_in_real_folder(PATH_OUT(absolute), const char *path)
{
    char trimmed[PATH_MAX], folder[PATH_MAX];
    if (!path_copy(trimmed, path))
        return false;
    for (size_t length = strlen(trimmed); length > 1 && trimmed[length - 1] == '/';)
        trimmed[--length] = '\0';
    const char *name = path_name(trimmed);
    if (!*name || str_eq(name, ".") || str_eq(name, ".."))
        return path_real(absolute, trimmed);
    path_folder(folder, trimmed);
    if (path_real(folder, folder))
        return path_join(absolute, folder, name);
    if (last_error()->code == ENOENT)
        error_append("create that folder first");
    return false;
}

bool path_relative(PATH_OUT(way), const char *from, const char *to)
{
    char text[PATH_MAX] = "";
    size_t common = 0;
    for (size_t i = 0; from[i] && from[i] == to[i]; i++)
        if (from[i] == '/')
            common = i + 1;
    for (const char *at = from + common; (at = strchr(at, '/')); at++)
        if (!path_format(text, "%s../", text))
            return false;
    return path_format(way, "%s%s", text, to + common);
}

bool path_read_link(const char *path, PATH_OUT(target))
{
    ssize_t length = readlink(path, target, PATH_MAX - 1);
    target[length > 0 ? length : 0] = '\0';
    return length > 0;
}

bool path_follow_once(PATH_OUT(path))
{
    char target[PATH_MAX];
    if (!path_read_link(path, target))
        return false;
    if (*target != '/' && !path_sibling(target, path, target))
        return false;
    return path_in_real_folder(path, target);
}

bool path_exists(const char *path)
{
    struct stat status;
    /* In doubt it exists: callers use this to avoid overwriting or overlooking something. */
    return lstat(path, &status) == 0 ||
           (errno != ENOENT && errno != ENOTDIR && errno != ENAMETOOLONG);
}

bool path_is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool path_within(const char *path, const char *folder)
{
    size_t length = strlen(folder);
    return starts_with(path, folder) &&
           (!path[length] || path[length] == '/' || str_eq(folder, "/"));
}

bool path_unused(PATH_OUT(unused), const char *path)
{
    enum { MAX_TRIES = 100000, NUMBER_ROOM = 7 };
    char stem[PATH_MAX];
    if (!path_copy(stem, path) || !path_copy(unused, stem))
        return false;
    const char *name = path_name(stem);
    int length = (int)((size_t)(name - stem) + strnlen(name, NAME_MAX - NUMBER_ROOM));
    for (unsigned number = 1; path_exists(unused); number++) {
        if (number == MAX_TRIES)
            return FAIL(EEXIST, "%s: cannot find an unused name like it", stem);
        if (!path_format(unused, "%.*s.%u", length, stem, number))
            return false;
    }
    return true;
}
