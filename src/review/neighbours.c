#include "review/neighbours.h"

#include "adapter/config.h"
#include "arch/config.h"
#include "base/mounts.h"
#include "format/locate/pipeline.h"

bool neighbour_path(PATH_OUT(path), const char *folder, const char *name)
{
    for (const char *end = name;; end++) {
        end = strchrnul(end, '/');
        if (!path_format(path, "%s/%.*s", folder, (int)(end - name), name) ||
            mounts_lie_behind(path))
            return false;
        if (!*end)
            return true;
    }
}

static bool add(struct neighbours *neighbours, struct neighbour neighbour)
{
    if (map_get(&neighbours->seen, neighbour.path) != NOT_FOUND)
        return true;
    neighbour.path = arena_strdup(&neighbours->arena, neighbour.path);
    return neighbour.path && map_add(&neighbours->seen, neighbour.path, 0, NULL) &&
           VEC_PUSH(&neighbours->all, neighbour);
}

static bool add_folder_of(struct neighbours *neighbours, const char *path)
{
    char folder[PATH_MAX];
    path_folder(folder, path);
    return add(neighbours, (struct neighbour){folder, .holds_files = true});
}

/* A few names are tried, since a listing of any folder at all could take long. */
static bool holds_a_model(const char *folder)
{
    static const char *const signs[] = {
        CONFIG_FILE,
        "model.safetensors",
        "model.safetensors" INDEX_SUFFIX,
        "diffusion_pytorch_model.safetensors" INDEX_SUFFIX,
        ADAPTER_CONFIG_FILE,
        PARAMS_FILE,
    };
    char path[PATH_MAX];
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (path_join(path, folder, signs[i]) && path_exists(path))
            return true;
    return false;
}

static bool add_components(struct neighbours *neighbours, const char *folder)
{
    char path[PATH_MAX];
    CLEANUP(listing_free) struct listing components = {0};
    if (!neighbour_path(path, folder, PIPELINE_INDEX) || !path_exists(path))
        return true;
    if (!pipeline_list(path, &components))
        return last_error()->code != ENOMEM;
    VEC_EACH (name, &components.names)
        if (neighbour_path(path, folder, *name) &&
            !add(neighbours, (struct neighbour){path, .is_component = true}))
            return false;
    return true;
}

/* This asks no other filesystem, which might never answer. */
static bool peek_at_folder(const char *path, struct statx *status)
{
    int flags = AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC;
    return statx(AT_FDCWD, path, flags, STATX_TYPE, status) == 0 && S_ISDIR(status->stx_mode) &&
           !(status->stx_attributes & (STATX_ATTR_MOUNT_ROOT | STATX_ATTR_AUTOMOUNT));
}

static bool add_models_in(struct neighbours *neighbours, const char *parent)
{
    CLEANUP(listing_free) struct listing listing = {0};
    if (!io_list(parent, &listing))
        return last_error()->code != ENOMEM;
    VEC_EACH (name, &listing.names) {
        char folder[PATH_MAX];
        struct statx status;
        if (**name == '.' || !path_join(folder, parent, *name) || !peek_at_folder(folder, &status))
            continue;
        if (holds_a_model(folder) && !add(neighbours, (struct neighbour){folder}))
            return false;
        if (!add_components(neighbours, folder))
            return false;
    }
    return true;
}

bool neighbours_find(struct neighbours *neighbours, const struct places *places,
                     const struct source *source)
{
    char path[PATH_MAX];
    *neighbours = (struct neighbours){0};
    if (!add(neighbours, (struct neighbour){places->top, .holds_files = true}))
        return false;
    VEC_EACH (name, &source->listed_folders)
        if (!path_join(path, places->top, *name) ||
            !add(neighbours, (struct neighbour){path, .holds_files = true}))
            return false;
    VEC_EACH (place, &places->all)
        if (!add_folder_of(neighbours, place->home))
            return false;
    path_folder(path, places->top);
    return add_folder_of(neighbours, places->top) && add_models_in(neighbours, places->top) &&
           add_models_in(neighbours, path);
}

void neighbours_free(struct neighbours *neighbours)
{
    free(neighbours->all.items);
    map_free(&neighbours->seen);
    arena_free(&neighbours->arena);
}
