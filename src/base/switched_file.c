#include "base/switched_file.h"

bool is_relay_link(const char *path, const char *relay)
{
    char target[PATH_MAX];
    if (!path_read_link(path, target))
        return false;
    path_folder(target, target);
    const char *name = path_name(target);
    if (relay)
        return str_eq(name, relay);
    return starts_with(name, ".stfs-") && ends_with(name, RELAY_ENDING);
}

bool is_relay_gap(const char *path)
{
    char real[PATH_MAX];
    if (!is_relay_link(path, NULL))
        return false;
    return !path_real(real, path) || ends_with(real, RELAY_BLANK_ENDING);
}

bool path_home(PATH_OUT(home), const char *path)
{
    char at[PATH_MAX], target[PATH_MAX];
    if (!path_copy(at, path))
        return false;
    for (unsigned hops = 0; hops < SYMLINK_LIMIT && path_read_link(at, target); hops++) {
        if (is_relay_link(at, NULL))
            return path_in_real_folder(home, at);
        bool followed = *target == '/' ? path_copy(at, target) : path_sibling(at, at, target);
        if (!followed)
            return false;
    }
    return path_real(home, path);
}
