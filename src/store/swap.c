#include "store/swap.h"

#include <unistd.h>

#include "base/attributes.h"
#include "base/clock.h"
#include "base/copy.h"
#include "base/hash.h"
#include "base/map.h"
#include "base/mounts.h"
#include "base/report.h"
#include "base/sys.h"
#include "store/intent.h"

enum outcome { STILL_OLD, AT_INTERIM, ALL_NEW, UNRECOGNISED };

typedef bool file_step(const struct swap *swap, size_t file);
typedef bool folder_step(const struct swap *swap, const char *folder);

static size_t pivot_of(const struct swap *swap)
{
    return swap->files.count - 1;
}

static bool listed_path(const struct swap *swap, size_t file, PATH_OUT(path))
{
    return path_sibling(path, swap->anchor, swap->files.items[file].name);
}

/* Where a file is replaced: behind its symlinks, which stay. A dropped one loses just its name. */
static bool home_path(const struct swap *swap, size_t file, PATH_OUT(path))
{
    return listed_path(swap, file, path) && (swap->creates || swap->files.items[file].drop ||
                                             path_real(path, path) || last_error()->code == ENOENT);
}

static bool temporary_prefix(const struct swap *swap, PATH_OUT(prefix))
{
    return path_format(prefix, ".stfs-%08" PRIx32 "-",
                       (uint32_t)hash_string(path_name(swap->anchor), 0));
}

static bool temporary_path(const struct swap *swap, size_t file, const char *role, PATH_OUT(path))
{
    char name[PATH_MAX];
    return temporary_prefix(swap, name) &&
           path_format(name, "%s%08" PRIx64 "-%s%zu", name, swap->token, role, file) &&
           home_path(swap, file, path) && path_sibling(path, path, name);
}

bool swap_temporary(const struct swap *swap, size_t file, PATH_OUT(path))
{
    return file == SWAP_INTERIM_INDEX ? temporary_path(swap, pivot_of(swap), "interim", path)
                                      : temporary_path(swap, file, "new", path);
}

/* Visible and with the usual ending, since loaders go by both. */
bool swap_interim_name(const struct swap *swap, const char *name, PATH_OUT(interim))
{
    return path_format(interim, "stfs-%08" PRIx64 "-%s", swap->token, name);
}

/* A shard's interim file, and the interim index's name for it, which differ for a symlink. */
static bool interim_paths(const struct swap *swap, size_t file, PATH_OUT(home), PATH_OUT(listed))
{
    char name[PATH_MAX];
    return swap_interim_name(swap, swap->files.items[file].name, name) &&
           path_sibling(listed, swap->anchor, name) && home_path(swap, file, home) &&
           path_sibling(home, home, name);
}

bool swap_needs_interim(const struct swap *swap)
{
    for (size_t file = 0; file < pivot_of(swap); file++)
        if (!swap->files.items[file].drop)
            return true;
    return false;
}

static bool for_each_file(const struct swap *swap, file_step *step)
{
    for (size_t file = 0; file < swap->files.count; file++)
        if (!step(swap, file))
            return false;
    return true;
}

static bool for_each_new_shard(const struct swap *swap, file_step *step)
{
    for (size_t file = 0; file < pivot_of(swap); file++)
        if (!swap->files.items[file].drop && !step(swap, file))
            return false;
    return true;
}

/* The anchor's folder and those behind symlinks, each once. */
static bool for_each_folder(const struct swap *swap, folder_step *step)
{
    AUTO_MAP struct map seen = {0};
    AUTO_ARENA struct arena arena = {0};
    for (size_t file = 0; file <= swap->files.count; file++) {
        char folder[PATH_MAX];
        if (!(file < swap->files.count ? home_path(swap, file, folder)
                                       : path_copy(folder, swap->anchor)))
            return false;
        path_folder(folder, folder);
        if (map_get(&seen, folder) != NOT_FOUND)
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

static bool remove_temporaries(const struct swap *swap, const char *folder)
{
    char prefix[PATH_MAX], path[PATH_MAX];
    CLEANUP(listing_free) struct listing listing = {0};
    if (!temporary_prefix(swap, prefix) || !io_list(folder, &listing))
        return false;
    VEC_EACH (name, &listing.names)
        if (starts_with(*name, prefix) &&
            (!path_join(path, folder, *name) || !io_remove_tree(path)))
            return false;
    return true;
}

static bool is_empty_folder(const char *path)
{
    struct stat status;
    CLEANUP(listing_free) struct listing listing = {0};
    if (lstat(path, &status) != 0 || !S_ISDIR(status.st_mode) || !io_list(path, &listing))
        return false;
    return !listing.names.count;
}

bool swap_can_create(const char *path)
{
    if (!path_exists(path))
        return true;
    return !ends_with(path, ".safetensors") && is_empty_folder(path);
}

/* A file that is not there has the stamp 0, 0, and so has a folder that waits for an output. */
static bool read_stamp(const char *path, struct stamp *stamp)
{
    struct stat status;
    *stamp = (struct stamp){0};
    if (sys_stat(path, &status) != 0)
        return errno == ENOENT || FAIL_ERRNO("cannot examine %s", path);
    if (S_ISDIR(status.st_mode)) {
        CLEANUP(listing_free) struct listing listing = {0};
        if (!io_list(path, &listing))
            return false;
        if (!listing.names.count)
            return true;
    }
    *stamp = (struct stamp){(uint64_t)status.st_size, (uint64_t)time_from_spec(status.st_mtim)};
    return true;
}

static bool same_stamp(struct stamp a, struct stamp b)
{
    return a.size == b.size && a.mtime == b.mtime;
}

static bool find_outcome(const struct swap *swap, enum outcome *outcome)
{
    char pivot[PATH_MAX];
    struct stamp now;
    if (!listed_path(swap, pivot_of(swap), pivot) || !read_stamp(pivot, &now))
        return false;
    *outcome = same_stamp(now, swap->old)                                   ? STILL_OLD
               : same_stamp(now, swap->new)                                 ? ALL_NEW
               : swap_needs_interim(swap) && same_stamp(now, swap->interim) ? AT_INTERIM
                                                                            : UNRECOGNISED;
    return true;
}

bool swap_begin(struct swap *swap)
{
    swap->token = (uint32_t)random_u64();
    return for_each_folder(swap, remove_temporaries);
}

/* Recovery tells new from old by the time, which a coarse clock could leave the same. */
static bool outdate(struct file old, struct file written)
{
    struct stat before, after;
    if (!file_stat(old, &before) || !file_stat(written, &after))
        return false;
    if (time_from_spec(before.st_mtim) != time_from_spec(after.st_mtim))
        return true;
    after.st_mtim.tv_sec += after.st_mtim.tv_nsec ? 0 : 2;
    after.st_mtim.tv_nsec = after.st_mtim.tv_nsec ? (after.st_mtim.tv_nsec + 1000000) % SECOND : 0;
    return sys_set_mtime(written.fd, after.st_mtim) == 0 ||
           FAIL_ERRNO("cannot set the time of %s", written.path);
}

bool swap_seal(const struct swap *swap, size_t file, struct file written)
{
    char home[PATH_MAX];
    AUTO_CLOSE struct file old = NO_FILE;
    if (!home_path(swap, file == SWAP_INTERIM_INDEX ? pivot_of(swap) : file, home))
        return false;
    if (!swap->creates && path_exists(home) &&
        !(file_open(&old, home, O_RDONLY | O_NONBLOCK, 0) && copy_attributes(old, written) &&
          outdate(old, written)))
        return false;
    return file_sync(written);
}

static bool hold_original(const struct swap *swap, size_t file)
{
    char original[PATH_MAX], held[PATH_MAX];
    return listed_path(swap, file, original) &&
           (!path_exists(original) ||
            (path_real(original, original) && temporary_path(swap, file, "old", held) &&
             link_or_copy(original, held)));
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

static bool keep_original(const struct swap *swap, size_t file)
{
    char held[PATH_MAX], kept[PATH_MAX];
    if (!temporary_path(swap, file, "old", held) || !home_path(swap, file, kept))
        return false;
    if (!path_exists(held))
        return true;
    if (swap->keep == KEEP_AS_BAK)
        return path_format(kept, "%s.bak", kept) && move_aside(kept) && io_rename(held, kept);
    if (!path_format(kept, "%s.damaged", kept) || !path_unused(kept, kept) ||
        !io_rename(held, kept))
        return false;
    notice("the original is kept as %s", kept);
    return true;
}

static bool add_interim(const struct swap *swap, size_t file)
{
    char written[PATH_MAX], home[PATH_MAX], listed[PATH_MAX];
    return swap_temporary(swap, file, written) && interim_paths(swap, file, home, listed) &&
           io_rename(written, home) &&
           (str_eq(home, listed) || sys_symlink(home, listed) == 0 ||
            FAIL_ERRNO("cannot create %s", listed));
}

static bool remove_interim(const struct swap *swap, size_t file)
{
    char home[PATH_MAX], listed[PATH_MAX];
    return interim_paths(swap, file, home, listed) && io_remove(listed) && io_remove(home);
}

static bool take_usual_name(const struct swap *swap, size_t file)
{
    char interim[PATH_MAX], listed[PATH_MAX], twin[PATH_MAX], home[PATH_MAX];
    return interim_paths(swap, file, interim, listed) && swap_temporary(swap, file, twin) &&
           home_path(swap, file, home) && io_remove(twin) && link_or_copy(interim, twin) &&
           io_rename(twin, home);
}

static bool remove_if_dropped(const struct swap *swap, size_t file)
{
    char path[PATH_MAX];
    return !swap->files.items[file].drop || (listed_path(swap, file, path) && io_remove(path));
}

static bool stamp_temporary(const struct swap *swap, size_t file, struct stamp *stamp)
{
    char path[PATH_MAX];
    return swap_temporary(swap, file, path) && read_stamp(path, stamp);
}

bool swap_prepare(struct swap *swap)
{
    char pivot[PATH_MAX];
    bool interim = swap_needs_interim(swap);
    return (!swap->keep || for_each_file(swap, hold_original)) &&
           listed_path(swap, pivot_of(swap), pivot) &&
           (swap->creates || read_stamp(pivot, &swap->old)) &&
           stamp_temporary(swap, pivot_of(swap), &swap->new) &&
           (!interim || stamp_temporary(swap, SWAP_INTERIM_INDEX, &swap->interim)) &&
           (!swap->stage || intent_write(swap)) && for_each_new_shard(swap, add_interim) &&
           (!(interim || swap->keep) || for_each_folder(swap, sync_folder));
}

static bool sync_pivot(const struct swap *swap)
{
    char home[PATH_MAX];
    return home_path(swap, pivot_of(swap), home) && io_sync_parent(home);
}

/* The kernel refuses the rename if the folder is no longer empty. */
static bool replace_empty_folder(const char *written, const char *home)
{
    AUTO_CLOSE struct file old = NO_FILE;
    AUTO_CLOSE struct file new = NO_FILE;
    if (!file_open(&old, home, O_RDONLY | O_DIRECTORY, 0))
        return false;
    if (!file_open(&new, written, O_RDONLY | O_DIRECTORY, 0))
        return false;
    if (!copy_attributes(old, new) || !file_sync(new))
        return false;
    return io_rename(written, home);
}

static bool replace_pivot(const struct swap *swap, size_t with)
{
    char written[PATH_MAX], home[PATH_MAX];
    if (!swap_temporary(swap, with, written) || !home_path(swap, pivot_of(swap), home))
        return false;
    if (!swap->creates)
        return io_rename(written, home);
    if (path_is_folder(written) && is_empty_folder(home))
        return replace_empty_folder(written, home);
    return io_rename_new(written, home);
}

static bool forbids_replacing(int code)
{
    return code == EACCES || code == EPERM || code == EBUSY || code == ETXTBSY;
}

bool swap_switch(struct swap *swap)
{
    swap->switched = true;
    if (replace_pivot(swap, swap_needs_interim(swap) ? SWAP_INTERIM_INDEX : pivot_of(swap)))
        return sync_pivot(swap);
    /* A network filesystem can report a failure for a rename that it did. */
    struct error cause = *last_error();
    enum outcome outcome;
    if (find_outcome(swap, &outcome) &&
        (outcome == STILL_OLD || cause.code == EEXIST || cause.code == ENOTEMPTY))
        swap->switched = false;
    *last_error() = cause;
    if (!swap->switched && !swap->creates && forbids_replacing(cause.code))
        error_append("the storage does not let this file be replaced, as SMB does not while it is "
                     "open; save with `stfs commit -o output=PATH`, and move the result later");
    return false;
}

static bool finish_from(struct swap *swap, enum outcome outcome)
{
    if (outcome == AT_INTERIM &&
        !(for_each_new_shard(swap, take_usual_name) && for_each_folder(swap, sync_folder) &&
          replace_pivot(swap, pivot_of(swap)) && sync_pivot(swap)))
        return false;
    if ((swap->keep || swap->files.count > 1) &&
        !(for_each_new_shard(swap, remove_interim) && for_each_file(swap, remove_if_dropped) &&
          for_each_file(swap, keep_original) && for_each_folder(swap, remove_temporaries) &&
          for_each_folder(swap, sync_folder)))
        return false;
    return !swap->stage || (stage_advance(swap->stage) && intent_remove(swap->stage));
}

bool swap_finish(struct swap *swap)
{
    return finish_from(swap, swap_needs_interim(swap) ? AT_INTERIM : ALL_NEW);
}

static bool forget(struct swap *swap)
{
    /* The note goes last, since nothing else knows of the interim names. */
    return for_each_folder(swap, remove_temporaries) &&
           (!swap->files.count || for_each_folder(swap, sync_folder)) &&
           (!swap->stage || (intent_remove(swap->stage) && stage_abandon_next(swap->stage)));
}

bool swap_undo(struct swap *swap)
{
    return (!swap->files.count || for_each_new_shard(swap, remove_interim)) && forget(swap);
}

void swap_free(struct swap *swap)
{
    free(swap->files.items);
    arena_free(&swap->arena);
}

/* A swap cut off before its note may have left files wherever the model's symlinks lead. */
static bool forget_unnoted(struct swap *swap)
{
    char folder[PATH_MAX], path[PATH_MAX];
    CLEANUP(listing_free) struct listing listing = {0};
    path_folder(folder, swap->anchor);
    if (!io_list(folder, &listing))
        return false;
    VEC_EACH (name, &listing.names) {
        struct stat status;
        if (!path_join(path, folder, *name) || mounts_lie_behind(path))
            continue;
        if (lstat(path, &status) != 0 || !S_ISLNK(status.st_mode) || !path_real(path, path))
            continue;
        path_folder(path, path);
        /* Most symlinks have nothing to do with the model, and may lead anywhere. */
        if (access(path, R_OK | W_OK) == 0 && !remove_temporaries(swap, path))
            return false;
    }
    return forget(swap);
}

bool swap_recover(struct stage *stage, const char *anchor)
{
    CLEANUP(swap_free) struct swap swap = {.anchor = anchor, .stage = stage};
    enum outcome outcome = UNRECOGNISED;
    bool found;
    if (!intent_read(&swap, &found) || (found && !find_outcome(&swap, &outcome)))
        return false;
    if (outcome == STILL_OLD)
        return swap_undo(&swap);
    if (!found)
        return forget_unnoted(&swap);
    /* Someone changed the pivot since. It may name the interim shards, so all files stay. */
    if (outcome == UNRECOGNISED)
        return intent_remove(stage) && stage_abandon_next(stage);
    notice("finishing an interrupted commit of %s", anchor);
    return sync_pivot(&swap) && finish_from(&swap, outcome);
}
