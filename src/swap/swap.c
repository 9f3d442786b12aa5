#include "swap/swap.h"

#include "base/attributes.h"
#include "base/clock.h"
#include "base/copy.h"
#include "base/hash.h"
#include "base/report.h"
#include "base/switched_file.h"
#include "base/sys.h"
#include "format/container.h"
#include "swap/intent.h"
#include "swap/interim.h"
#include "swap/manifest.h"
#include "swap/swap_paths.h"
#include "swap/switch_link.h"

enum outcome { STILL_OLD, AT_INTERIM, ALL_NEW, UNRECOGNISED };

bool swap_can_create(const char *path)
{
    if (!path_exists(path))
        return true;
    return !container_of_name(path) && is_empty_folder(path);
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

/* The swap has no switch link by now, so such a symlink leads through another model's. */
static bool check_not_switched(const struct swap *swap, size_t file)
{
    char home[PATH_MAX], switch_link[PATH_MAX];
    if (!home_path(swap, file, home) || !path_copy(switch_link, home))
        return false;
    if (!is_switched_file(home, NULL))
        return true;
    if (!path_follow_once(switch_link))
        return FAIL(EBUSY, "a commit of %s was cut off, and the folder that it began in is gone",
                    home);
    path_folder(switch_link, switch_link);
    path_folder(switch_link, switch_link);
    return FAIL(EBUSY, "a commit of %s was cut off; run `stfs status` on the model in %s first",
                home, switch_link);
}

static bool find_outcome(const struct swap *swap, enum outcome *outcome)
{
    char pivot[PATH_MAX];
    struct stamp now;
    enum switch_side side = SWITCH_ABSENT;
    if (swap->is_linked && !switch_link_side(swap, &side))
        return false;
    if (side != SWITCH_ABSENT) {
        *outcome = side == SWITCH_AFTER ? ALL_NEW : STILL_OLD;
        return true;
    }
    if (swap->is_linked && !for_each_file(swap, check_not_switched))
        return false;
    if (!listed_path(swap, pivot_of(swap), pivot) || !read_stamp(pivot, &now))
        return false;
    if (same_stamp(now, swap->old))
        *outcome = STILL_OLD;
    else if (same_stamp(now, swap->new))
        *outcome = ALL_NEW;
    else if (swap_needs_interim(swap) && same_stamp(now, swap->interim))
        *outcome = AT_INTERIM;
    else
        *outcome = UNRECOGNISED;
    return true;
}

static bool needs_manifest(const struct swap *swap, bool *is_needed)
{
    char beside[PATH_MAX], own[PATH_MAX];
    *is_needed = swap->files.count > 1 || strchr(swap->files.items[0].name, '/');
    if (*is_needed || swap->creates)
        return true;
    if (!anchor_home(swap->anchor, beside) || !home_path(swap, 0, own))
        return false;
    path_folder(beside, beside);
    path_folder(own, own);
    *is_needed = !str_eq(beside, own);
    return true;
}

bool swap_begin(struct swap *swap)
{
    bool leaves_manifest;
    swap->token = (uint32_t)random_u64();
    if (!manifest_end_earlier(swap->anchor) || !remove_litter(swap, true))
        return false;
    if (!for_each_file(swap, check_not_switched) || !needs_manifest(swap, &leaves_manifest))
        return false;
    return !leaves_manifest || manifest_begin(swap);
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
    if (!swap->creates && path_exists(home)) {
        if (!file_open(&old, home, O_RDONLY | O_NONBLOCK, 0))
            return false;
        if (!copy_attributes(old, written) || !outdate(old, written))
            return false;
    }
    return file_sync(written);
}

static bool hold_original(const struct swap *swap, size_t file)
{
    char original[PATH_MAX], held[PATH_MAX];
    if (!listed_path(swap, file, original))
        return false;
    if (!path_exists(original))
        return true;
    if (!path_real(original, original) || !temporary_path(swap, file, "old", held))
        return false;
    return link_or_copy(original, held);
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

static bool take_stamps(struct swap *swap)
{
    char pivot[PATH_MAX];
    if (!listed_path(swap, pivot_of(swap), pivot))
        return false;
    if (!swap->creates && !read_stamp(pivot, &swap->old))
        return false;
    if (!stamp_temporary(swap, pivot_of(swap), &swap->new))
        return false;
    return !swap_needs_interim(swap) || stamp_temporary(swap, SWAP_INTERIM_INDEX, &swap->interim);
}

static void report_no_switch_link(const struct swap *swap, const char *cause)
{
    size_t followers = 0;
    for (size_t file = 0; file < pivot_of(swap); file++)
        followers += swap->files.items[file].follows;
    if (followers)
        notice("the files cannot switch all at once here (%s), so %zu follow%s %s; after a crash "
               "in between, `stfs status` finishes the commit",
               cause, followers, followers == 1 ? "s" : "", swap->files.items[pivot_of(swap)].name);
    else if (swap_needs_interim(swap))
        notice("the shards switch by their index alone here (%s); after a crash in the commit, run "
               "`stfs status` before a loader that ignores the index",
               cause);
}

bool swap_prepare(struct swap *swap)
{
    if (swap->files.count > 1 && !switch_link_build(swap))
        return false;
    if (swap->files.count > 1 && !swap->is_linked)
        report_no_switch_link(swap, last_error()->message);
    if (swap->keep && !swap->is_linked && !for_each_file(swap, hold_original))
        return false;
    if (!take_stamps(swap))
        return false;
    if (swap->stage && !intent_write(swap))
        return false;
    if (!for_each_file(swap, interim_add_shard))
        return false;
    bool pivot_is_all = !swap->keep && swap->files.count == 1;
    return pivot_is_all || sync_folders(swap);
}

static bool sync_pivot(const struct swap *swap)
{
    char home[PATH_MAX];
    if (swap->is_linked)
        return io_sync_parent(swap->anchor);
    if (!home_path(swap, pivot_of(swap), home))
        return false;
    path_folder(home, home);
    return !path_exists(home) || io_sync_folder(home);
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
    if (swap->files.items[pivot_of(swap)].drop)
        return io_remove(home);
    if (!swap->creates)
        return io_rename(written, home);
    if (path_is_folder(written) && is_empty_folder(home))
        return replace_empty_folder(written, home);
    return io_rename_new(written, home);
}

static bool fail_to_replace(const struct swap *swap)
{
    int code = last_error()->code;
    if (!swap->creates && (code == EACCES || code == EPERM || code == EBUSY || code == ETXTBSY))
        error_append("the storage does not let this file be replaced, as SMB does not while it is "
                     "open; save with `stfs commit -o output=PATH`, and move the result later");
    return false;
}

static bool decide(const struct swap *swap)
{
    if (swap->is_linked)
        return switch_link_turn(swap);
    return replace_pivot(swap, swap_needs_interim(swap) ? SWAP_INTERIM_INDEX : pivot_of(swap));
}

bool swap_switch(struct swap *swap)
{
    if (swap->is_linked && !switch_link_connect(swap))
        return fail_to_replace(swap);
    swap->switched = true;
    if (decide(swap))
        return sync_pivot(swap);
    /* A network filesystem can report a failure for a rename that it did. */
    struct error cause = *last_error();
    enum outcome outcome;
    if (find_outcome(swap, &outcome) &&
        (outcome == STILL_OLD || cause.code == EEXIST || cause.code == ENOTEMPTY))
        swap->switched = false;
    *last_error() = cause;
    return !swap->switched && fail_to_replace(swap);
}

/* One that is no longer hidden has followed before. */
static bool follow_pivot(const struct swap *swap, size_t file)
{
    char written[PATH_MAX], home[PATH_MAX];
    if (!swap->files.items[file].follows)
        return true;
    if (!swap_temporary(swap, file, written) || !home_path(swap, file, home))
        return false;
    return !path_exists(written) || io_rename(written, home);
}

static bool finish_without_switch_link(const struct swap *swap, enum outcome outcome)
{
    if (!for_each_file(swap, follow_pivot))
        return false;
    if (outcome == AT_INTERIM) {
        if (!for_each_file(swap, interim_take_usual_name) || !sync_folders(swap))
            return false;
        if (!replace_pivot(swap, pivot_of(swap)) || !sync_pivot(swap))
            return false;
    }
    return for_each_file(swap, interim_remove_shard) && for_each_file(swap, remove_if_dropped) &&
           for_each_file(swap, keep_original);
}

static bool clear_away(const struct swap *swap)
{
    if (swap->has_manifest)
        return manifest_end(swap);
    if (!swap->files.count)
        return remove_litter(swap, false);
    return for_each_folder(swap, remove_temporaries) && remove_litter(swap, false) &&
           sync_folders(swap);
}

static bool finish_from(struct swap *swap, enum outcome outcome)
{
    if (!swap->is_linked && !finish_without_switch_link(swap, outcome))
        return false;
    if ((swap->has_manifest || swap_links_originals(swap)) && !clear_away(swap))
        return false;
    return !swap->stage || (stage_advance(swap->stage) && intent_remove(swap->stage));
}

bool swap_finish(struct swap *swap)
{
    return finish_from(swap, swap_needs_interim(swap) ? AT_INTERIM : ALL_NEW);
}

bool swap_undo(struct swap *swap)
{
    if (!for_each_file(swap, interim_remove_shard) || !clear_away(swap))
        return false;
    if (!swap->stage)
        return true;
    /* The note goes last, since nothing else knows of the interim names. */
    return intent_remove(swap->stage) && stage_abandon_next(swap->stage);
}

bool swap_recover(struct stage *stage, const char *anchor)
{
    CLEANUP(swap_free) struct swap swap = {.anchor = anchor, .stage = stage};
    enum outcome outcome = UNRECOGNISED;
    bool found;
    if (!intent_read(&swap, &found) || (found && !find_outcome(&swap, &outcome)))
        return false;
    /* The note may be of an attempt before the one that left the manifest. */
    if ((!found || outcome == STILL_OLD) && !manifest_end_earlier(anchor))
        return false;
    if (!found || outcome == STILL_OLD)
        return swap_undo(&swap);
    /* Someone changed the pivot since. It may name the interim shards, so all files stay. */
    if (outcome == UNRECOGNISED)
        return intent_remove(stage) && stage_abandon_next(stage);
    notice("finishing an interrupted commit of %s", anchor);
    return sync_pivot(&swap) && finish_from(&swap, outcome);
}
