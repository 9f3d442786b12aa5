#include "commit/new_folder.h"

static bool make_subfolder(struct new_folder *folder, const char *name)
{
    char path[PATH_MAX], original[PATH_MAX];
    if (map_get(&folder->made, name) != NOT_FOUND)
        return true;
    if (!path_join(path, folder->path, name) || !companion_path(folder->companions, name, original))
        return false;
    struct access access = folder->access;
    if (path_is_folder(original)) {
        access = ACCESS_FOR_ALL;
        if (!access_narrow_by_path(&access, original))
            return false;
    }
    const char *kept = arena_strdup(&folder->arena, name);
    if (!kept || !map_add(&folder->made, kept, 0, NULL) || !VEC_PUSH(&folder->subfolders, kept))
        return false;
    return access_make_folder(access, path);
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
    char path[PATH_MAX];
    VEC_EACH (name, &folder->subfolders)
        if (!path_join(path, folder->path, *name) || !io_sync_folder(path))
            return false;
    return io_sync_folder(folder->path);
}

void new_folder_free(struct new_folder *folder)
{
    free(folder->subfolders.items);
    map_free(&folder->made);
    arena_free(&folder->arena);
}
