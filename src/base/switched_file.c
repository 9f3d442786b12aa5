#include "base/switched_file.h"

bool is_switched_file(const char *path, const char *switch_link)
{
    char target[PATH_MAX];
    if (!path_read_link(path, target))
        return false;
    path_folder(target, target);
    const char *name = path_name(target);
    if (switch_link)
        return str_eq(name, switch_link);
    return starts_with(name, ".stfs-") && ends_with(name, SWITCH_ENDING);
}

bool is_switched_gap(const char *path)
{
    char real[PATH_MAX];
    if (!is_switched_file(path, NULL))
        return false;
    return !path_real(real, path) || ends_with(real, SWITCH_BLANK_ENDING);
}

bool path_home(PATH_OUT(home), const char *path)
{
    char at[PATH_MAX], target[PATH_MAX];
    if (!path_copy(at, path))
        return false;
    for (unsigned hops = 0; hops < SYMLINK_LIMIT && path_read_link(at, target); hops++) {
        if (is_switched_file(at, NULL))
            return path_in_real_folder(home, at);
        bool followed = *target == '/' ? path_copy(at, target) : path_sibling(at, at, target);
        if (!followed)
            return false;
    }
    return path_real(home, path);
}
