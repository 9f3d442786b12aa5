#include "swap/manifest.h"

#include "base/map.h"
#include "swap/intent.h"
#include "swap/swap_paths.h"
#include "swap/switch_link.h"

static bool list_folders_of(struct swap *swap, const struct swap_file *file, struct map *seen)
{
    char name[PATH_MAX], path[PATH_MAX];
    for (const char *slash = file->name; (slash = strchr(slash, '/')); slash++) {
        if (!path_format(name, "%.*s", (int)(slash - file->name), file->name) ||
            !path_sibling(path, swap->anchor, name))
            return false;
        if (map_get(seen, name) != NOT_FOUND || (!file->drop && path_exists(path)))
            continue;
        const char *copy = arena_strdup(&swap->arena, name);
        if (!copy || !map_add(seen, copy, 0, NULL) || !VEC_PUSH(&swap->folders, copy))
            return false;
    }
    return true;
}

/* If two names lead to one file, the swap of one would undo that of the other. */
static bool check_own_home(struct swap *swap, size_t file, struct map *homes)
{
    char home[PATH_MAX];
    uint32_t twin;
    const char *copy = home_path(swap, file, home) ? arena_strdup(&swap->arena, home) : NULL;
    if (!copy || !map_add(homes, copy, file, &twin))
        return false;
    if (twin == NOT_FOUND)
        return true;
    return FAIL(EINVAL, "%s and %s lead to one file, so only one of them can change",
                swap->files.items[twin].name, swap->files.items[file].name);
}

bool manifest_begin(struct swap *swap)
{
    char path[PATH_MAX];
    AUTO_MAP struct map folders = {0};
    AUTO_MAP struct map homes = {0};
    for (size_t file = 0; file < swap->files.count; file++)
        if (!check_own_home(swap, file, &homes) ||
            !list_folders_of(swap, &swap->files.items[file], &folders))
            return false;
    swap->has_manifest = true;
    if (!manifest_path(swap->anchor, path) || !intent_write_to(swap, path, 0644) ||
        !io_sync_parent(path))
        return false;
    VEC_EACH (name, &swap->folders) {
        if (!path_sibling(path, swap->anchor, *name))
            return false;
        if (path_exists(path))
            continue;
        if (!io_make_folder(path, 0777) || !io_sync_parent(path))
            return false;
    }
    return true;
}

static bool remove_empty_folders(const struct swap *swap)
{
    char path[PATH_MAX], parent[PATH_MAX];
    for (size_t i = swap->folders.count; i--;) {
        if (!path_sibling(path, swap->anchor, swap->folders.items[i]))
            return false;
        if (is_empty_folder(path) && !io_remove(path))
            return false;
        path_folder(parent, path);
        if (!path_exists(path) && path_exists(parent) && !io_sync_folder(parent))
            return false;
    }
    return true;
}

bool manifest_end(const struct swap *swap)
{
    char path[PATH_MAX];
    enum switch_side side;
    if (!switch_link_side(swap, &side))
        return false;
    if (side != SWITCH_ABSENT && !switch_link_settle(swap, side))
        return false;
    if (!for_each_folder(swap, remove_temporaries) || !sync_folders(swap) ||
        !remove_empty_folders(swap))
        return false;
    return manifest_path(swap->anchor, path) && io_remove(path) && io_sync_parent(path);
}

bool manifest_end_earlier(const char *anchor)
{
    CLEANUP(swap_free) struct swap swap = {.anchor = anchor};
    char path[PATH_MAX];
    bool found;
    if (!manifest_path(anchor, path))
        return false;
    if (!path_exists(path))
        return true;
    if (!intent_read_from(&swap, path, &found))
        return false;
    /* Nothing is hidden until the manifest is whole. */
    if (!found)
        return io_remove(path) && io_sync_parent(path);
    /* After a kill, the turn of the switch link may not have been synced. */
    return io_sync_parent(path) && manifest_end(&swap);
}
