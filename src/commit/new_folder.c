#include "commit/new_folder.h"

static bool make_subfolder(struct new_folder *folder, const char *name)
{
    char path[PATH_MAX], original[PATH_MAX];
    if (!path_join(path, folder->path, name) ||
        !companion_path(folder->writing->companions, name, original))
        return false;
    if (path_is_folder(path))
        return true;
    struct access access = folder->writing->access;
    if (path_is_folder(original)) {
        access = ACCESS_FOR_ALL;
        if (!access_narrow_by_path(&access, original))
            return false;
    }
    const char *kept = arena_strdup(&folder->subfolders.arena, path);
    return kept && VEC_PUSH(&folder->subfolders.names, kept) && access_make_folder(access, path);
}

bool new_folder_place(struct new_folder *folder, const char *name, PATH_OUT(path))
{
    for (const char *slash = name; (slash = strchr(slash, '/')); slash++)
        if (!path_format(path, "%.*s", (int)(slash - name), name) || !make_subfolder(folder, path))
            return false;
    return path_join(path, folder->path, name);
}

bool new_folder_sync(const struct new_folder *folder)
{
    VEC_EACH (path, &folder->subfolders.names)
        if (!io_sync_folder(*path))
            return false;
    return io_sync_folder(folder->path);
}

void new_folder_free(struct new_folder *folder)
{
    listing_free(&folder->subfolders);
}
