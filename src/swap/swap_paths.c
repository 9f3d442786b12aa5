#include "swap/swap_paths.h"

#include "base/hash.h"
#include "base/map.h"
#include "base/report.h"
#include "base/switched_file.h"

bool listed_path(const struct swap *swap, size_t file, PATH_OUT(path))
{
    return path_sibling(path, swap->anchor, swap->files.items[file].name);
}

bool home_path(const struct swap *swap, size_t file, PATH_OUT(path))
{
    if (!listed_path(swap, file, path))
        return false;
    if (swap->creates)
        return true;
    if (!swap->files.items[file].drop) {
        if (path_home(path, path))
            return true;
        if (last_error()->code != ENOENT)
            return false;
    }
    return path_in_real_folder(path, path) || last_error()->code == ENOENT;
}

static bool anchor_prefix(const char *anchor, PATH_OUT(prefix))
{
    return path_format(prefix, ".stfs-%08" PRIx32, (uint32_t)hash_string(path_name(anchor), 0));
}

bool anchor_home(const char *anchor, PATH_OUT(home))
{
    if (path_home(home, anchor))
        return true;
    return last_error()->code == ENOENT && path_in_real_folder(home, anchor);
}

/* The dot keeps these files from stfs 0.1.0, which would take them for litter. */
bool hidden_name(const struct swap *swap, const char *role, PATH_OUT(name))
{
    char namesake[PATH_MAX];
    bool is_lone = !swap->has_manifest && !swap->is_of_release_1;
    if (!(is_lone ? anchor_home(swap->anchor, namesake) : path_copy(namesake, swap->anchor)))
        return false;
    return anchor_prefix(namesake, name) &&
           path_format(name, "%s%c%08" PRIx64 "-%s", name, swap->has_manifest ? '.' : '-',
                       swap->token, role);
}

bool hidden_path(const struct swap *swap, const char *role, PATH_OUT(path))
{
    char name[PATH_MAX];
    return hidden_name(swap, role, name) && path_sibling(path, swap->anchor, name) &&
           path_in_real_folder(path, path);
}

bool temporary_path(const struct swap *swap, size_t file, const char *role, PATH_OUT(path))
{
    char name[PATH_MAX];
    return hidden_name(swap, role, name) && path_format(name, "%s%zu", name, file) &&
           home_path(swap, file, path) && path_sibling(path, path, name);
}

bool swap_temporary(const struct swap *swap, size_t file, PATH_OUT(path))
{
    return file == SWAP_INTERIM_INDEX ? temporary_path(swap, pivot_of(swap), "interim", path)
                                      : temporary_path(swap, file, "new", path);
}

bool manifest_path(const char *anchor, PATH_OUT(path))
{
    char name[PATH_MAX];
    return anchor_prefix(anchor, name) && path_format(name, "%s.trail", name) &&
           path_sibling(path, anchor, name);
}

bool for_each_file(const struct swap *swap, file_step *step)
{
    for (size_t file = 0; file < swap->files.count; file++)
        if (!step(swap, file))
            return false;
    return true;
}

bool for_each_folder(const struct swap *swap, folder_step *step)
{
    AUTO_MAP struct map seen = {0};
    AUTO_ARENA struct arena arena = {0};
    for (size_t file = 0; file <= swap->files.count; file++) {
        char folder[PATH_MAX];
        bool found = file < swap->files.count ? home_path(swap, file, folder)
                                              : path_copy(folder, swap->anchor);
        if (!found)
            return false;
        path_folder(folder, folder);
        if (map_get(&seen, folder) != NOT_FOUND || !path_exists(folder))
            continue;
        const char *key = arena_strdup(&arena, folder);
        if (!key || !map_add(&seen, key, 0, NULL) || !step(swap, folder))
            return false;
    }
    return true;
}

static bool sync_folder(const struct swap *swap, const char *folder)
{
    return io_sync_folder(folder);
}

bool sync_folders(const struct swap *swap)
{
    return for_each_folder(swap, sync_folder);
}

bool remove_temporaries(const struct swap *swap, const char *folder)
{
    char prefix[PATH_MAX], path[PATH_MAX];
    CLEANUP(listing_free) struct listing listing = {0};
    if (!hidden_name(swap, "", prefix) || !io_list(folder, &listing))
        return false;
    VEC_EACH (name, &listing.names) {
        if (!starts_with(*name, prefix))
            continue;
        if (!path_join(path, folder, *name) || !io_remove_tree(path))
            return false;
    }
    return true;
}

/* Its swap has switched, and is noted in a stage that this command was not given. */
static bool is_pending_backup(const char *path, const struct listing *listing)
{
    char written[PATH_MAX];
    struct stat status;
    if (!ends_with(path, "-old0") || lstat(path, &status) != 0 || status.st_nlink > 1)
        return false;
    const char *name = path_name(path);
    return path_format(written, "%.*snew0", (int)(strlen(name) - strlen("old0")), name) &&
           !listing_has(listing, written);
}

static bool remove_litter_of(const char *namesake, const char *home, bool names_backups)
{
    char prefix[PATH_MAX], path[PATH_MAX];
    CLEANUP(listing_free) struct listing listing = {0};
    if (!anchor_prefix(namesake, prefix) || !path_format(prefix, "%s-", prefix))
        return false;
    path_folder(path, home);
    if (!io_list(path, &listing))
        return false;
    /* Backwards, so that an old version never outlasts the new one. */
    for (size_t i = listing.names.count; i--;) {
        if (!starts_with(listing.names.items[i], prefix))
            continue;
        if (!path_sibling(path, home, listing.names.items[i]))
            return false;
        bool stays = is_pending_backup(path, &listing);
        if (stays && names_backups)
            notice("%s is the backup of a commit that was cut off; rename or remove it", path);
        if (!stays && !io_remove_tree(path))
            return false;
    }
    return true;
}

bool remove_litter(const struct swap *swap, bool names_backups)
{
    char home[PATH_MAX];
    if (!anchor_home(swap->anchor, home))
        return last_error()->code == ENOENT;
    bool follows_release_1 = swap->stage && swap->stage->format == 1;
    if (follows_release_1 && !remove_litter_of(swap->anchor, home, false))
        return false;
    return remove_litter_of(home, home, names_backups);
}

/* An earlier backup may be the only copy of the original. */
static bool move_aside(const char *backup)
{
    char older[PATH_MAX];
    if (!path_exists(backup))
        return true;
    if (!path_unused(older, backup) || !io_rename(backup, older) || !io_sync_parent(older))
        return false;
    notice("the earlier backup is now %s", older);
    return true;
}

bool keep_original(const struct swap *swap, size_t file)
{
    char held[PATH_MAX], kept[PATH_MAX];
    if (!temporary_path(swap, file, "old", held) || !home_path(swap, file, kept))
        return false;
    if (!swap->keep || !path_exists(held))
        return true;
    if (swap->keep == KEEP_AS_BAK)
        return path_format(kept, "%s.bak", kept) && move_aside(kept) && io_rename(held, kept);
    if (!path_format(kept, "%s.damaged", kept) || !path_unused(kept, kept) ||
        !io_rename(held, kept))
        return false;
    notice("the original is kept as %s", kept);
    return true;
}

bool is_empty_folder(const char *path)
{
    struct stat status;
    CLEANUP(listing_free) struct listing listing = {0};
    if (lstat(path, &status) != 0 || !S_ISDIR(status.st_mode) || !io_list(path, &listing))
        return false;
    return !listing.names.count;
}
