#include "stage/stage_list.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/mounts.h"
#include "base/sys.h"

/* A stage that seems gone may be on a disk that is only unplugged. */
#define PATIENCE (SECOND * 60 * 60 * 24 * 30)

enum { KEY_LENGTH = 16 };

const char *stage_list_key(uint64_t size, int64_t mtime, struct arena *arena)
{
    char text[sizeof "18446744073709551615 -9223372036854775808"];
    snprintf(text, sizeof text, "%" PRIu64 " %" PRId64, size, mtime);
    return arena_printf(arena, "%016" PRIx64, hash_string(text, 0));
}

static bool locate_list(PATH_OUT(list))
{
    const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
    if (state && *state == '/')
        return path_join(list, state, "stfs/stages");
    if (home && *home == '/')
        return path_join(list, home, ".local/state/stfs/stages");
    return FAIL(ENOENT, "neither $XDG_STATE_HOME nor $HOME is set");
}

static bool make_folders(const char *folder)
{
    char parent[PATH_MAX];
    if (path_exists(folder))
        return true;
    path_folder(parent, folder);
    return make_folders(parent) && io_make_folder(folder, 0700) && io_sync_folder(parent);
}

static bool is_abandoned(const char *entry)
{
    struct stat status;
    if (lstat(entry, &status) != 0 || clock_now() - time_from_spec(status.st_mtim) < PATIENCE)
        return false;
    return !mounts_lie_behind(entry) && stat(entry, &status) != 0 && errno == ENOENT;
}

static bool name_ending(PATH_OUT(ending), const char *folder)
{
    return path_format(ending, "-%016" PRIx64, hash_string(folder, 0));
}

void stage_list_remove(const char *folder)
{
    char list[PATH_MAX], ending[PATH_MAX], entry[PATH_MAX];
    CLEANUP(listing_free) struct listing entries = {0};
    if (!locate_list(list) || !name_ending(ending, folder) || !io_list(list, &entries))
        return;
    VEC_EACH (name, &entries.names)
        if (path_join(entry, list, *name) && (ends_with(entry, ending) || is_abandoned(entry)))
            sys_remove(entry);
}

bool stage_list_put(const char *folder, const string_list *keys)
{
    char list[PATH_MAX], ending[PATH_MAX], entry[PATH_MAX];
    if (!locate_list(list) || !name_ending(ending, folder) || !make_folders(list))
        return false;
    bool has_grown = false;
    VEC_EACH (key, keys) {
        if (!path_format(entry, "%s/%s%s", list, *key, ending))
            return false;
        if (path_exists(entry))
            continue;
        if (sys_symlink(folder, entry) != 0)
            return FAIL_ERRNO("cannot write in %s", list);
        has_grown = true;
    }
    return !has_grown || io_sync_folder(list);
}

bool stage_list_find(const struct map *keys, struct listing *folders)
{
    char list[PATH_MAX], key[KEY_LENGTH + 1], entry[PATH_MAX], folder[PATH_MAX];
    CLEANUP(listing_free) struct listing entries = {0};
    AUTO_MAP struct map seen = {0};
    if (!locate_list(list) || !io_list(list, &entries))
        return last_error()->code != ENOMEM;
    VEC_EACH (name, &entries.names) {
        snprintf(key, sizeof key, "%.*s", KEY_LENGTH, *name);
        if (map_get(keys, key) == NOT_FOUND || !path_join(entry, list, *name))
            continue;
        if (!path_read_link(entry, folder) || map_get(&seen, folder) != NOT_FOUND)
            continue;
        const char *copy = arena_strdup(&folders->arena, folder);
        if (!copy || !map_add(&seen, copy, 0, NULL))
            return false;
        if (!mounts_lie_behind(entry) && !VEC_PUSH(&folders->names, copy))
            return false;
    }
    return true;
}
