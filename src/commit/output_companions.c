#include "commit/output_companions.h"

#include "base/copy.h"
#include "base/report.h"
#include "base/sys.h"
#include "expr/copy.h"
#include "expr/leaves.h"
#include "format/companions/names.h"
#include "review/tally.h"

bool companions_list_changes(const struct plan *plan, struct swap *swap)
{
    VEC_EACH (file, &plan->files)
        if (!VEC_PUSH(&swap->files, (struct swap_file){file->path, !file->bytes, .follows = true}))
            return false;
    return true;
}

/* An edited file is as public as the one that it replaces, whatever mode an editor gave it. */
static bool find_access(const struct writing *writing, const struct planned_file *file,
                        struct access *access)
{
    char real[PATH_MAX];
    struct companion found;
    if (!companion_find(writing->companions, file->path, &found) ||
        !companion_path(writing->companions, file->path, real))
        return false;
    if (found.fate == FATE_CARRIED && S_ISREG(found.status.st_mode)) {
        *access =
            (struct access){(found.status.st_mode & ACCESSPERMS) | S_IRUSR | S_IWUSR, ANY_GROUP};
        return access_narrow_by_path(access, real);
    }
    *access = writing->access;
    access->mode |= (access->mode & (S_IRUSR | S_IRGRP | S_IROTH)) >> 2;
    access->mode &= file->mode | S_IRUSR | S_IWUSR;
    return true;
}

static bool write_planned(const struct writing *writing, const struct planned_file *file,
                          const char *path, struct file *out)
{
    struct access access;
    uint64_t size = expr_size(file->bytes);
    if (!find_access(writing, file, &access) || !access_create_file(access, out, path))
        return false;
    return file_presize(*out, size) && expr_copy(file->bytes, 0, size, *out, 0);
}

bool companions_write_changes(const struct writing *writing, const struct swap *swap)
{
    for (size_t i = 0; i < writing->layout->plan->files.count; i++) {
        const struct planned_file *file = &writing->layout->plan->files.items[i];
        char path[PATH_MAX];
        AUTO_CLOSE struct file out = NO_FILE;
        if (!file->bytes)
            continue;
        if (!swap_temporary(swap, i, path) || !write_planned(writing, file, path, &out) ||
            !swap_seal(swap, i, out))
            return false;
    }
    return true;
}

static bool tally_other_weights(void *others, const char *path, const struct companion *found)
{
    if (found->fate == FATE_CARRIED && S_ISREG(found->status.st_mode) &&
        names_readable_weights(path_name(path)))
        tally_add(others, path);
    return true;
}

bool companions_report_other_weights(struct companions *companions)
{
    struct tally others = {0};
    bool ok =
        companions_walk(companions, "", tally_other_weights, &others) && buf_ok(&others.names);
    if (ok && others.count)
        notice("left out the folder's other weights (%zu): %s; an output that is a folder has them",
               others.count, others.names.data);
    buf_free(&others.names);
    return ok;
}

/* Any other folder comes with its files, or goes with them. */
static bool carry_if_empty(struct new_folder *folder, const char *name)
{
    char path[PATH_MAX], inside[PATH_MAX];
    CLEANUP(listing_free) struct listing listing = {0};
    if (!companion_path(folder->writing->companions, name, path) || !io_list(path, &listing))
        return false;
    return listing.names.count ||
           (path_join(inside, name, ".") && new_folder_place(folder, inside, path));
}

static bool write_synced(const struct writing *writing, const struct planned_file *file,
                         const char *path)
{
    AUTO_CLOSE struct file out = NO_FILE;
    return write_planned(writing, file, path, &out) && file_sync(out);
}

static bool carry_file(const struct writing *writing, const char *path, const char *from,
                       const char *to)
{
    AUTO_BUF struct buf text = {0};
    if (!companion_rewrite(writing->companions, path, &text))
        return false;
    if (!text.data)
        return copy_file(from, to, false);
    AUTO_EXPR struct expr *bytes = expr_of_text(&text);
    return bytes && write_synced(writing, &(struct planned_file){path, .bytes = bytes}, to);
}

/* The review has found the weights in place, so what has not changed since is of their version. */
static bool check_as_reviewed(const char *real, const struct stat *then)
{
    struct stat now;
    if (sys_stat(real, &now) != 0)
        return FAIL_ERRNO("cannot examine %s", real);
    return same_size_and_mtime(&now, then) ||
           FAIL(ESTALE, "%s was changed by another program just now; try again", real);
}

static bool carry(struct new_folder *folder, const struct carried *file)
{
    char from[PATH_MAX], to[PATH_MAX];
    if (S_ISDIR(file->found.status.st_mode))
        return carry_if_empty(folder, file->path);
    return companion_path(folder->writing->companions, file->path, from) &&
           new_folder_place(folder, file->path, to) &&
           carry_file(folder->writing, file->path, from, to) &&
           check_as_reviewed(from, &file->found.status);
}

static bool list_weights(const struct layout *layout, struct map *names)
{
    VEC_EACH (file, &layout->files)
        if (layout_keeps(file) && !map_add(names, file->name, 0, NULL))
            return false;
    VEC_EACH (index, &layout->indexes)
        if (!map_add(names, index->name, 0, NULL))
            return false;
    return true;
}

bool companions_write_all(struct new_folder *folder, const carried_list *carried)
{
    const struct layout *layout = folder->writing->layout;
    char to[PATH_MAX];
    AUTO_MAP struct map weights = {0};
    if (!list_weights(layout, &weights))
        return false;
    VEC_EACH (file, carried) {
        if (map_get(&weights, file->path) != NOT_FOUND)
            notice("%s is left out, since the new weights have its name", file->path);
        else if (!carry(folder, file))
            return false;
    }
    VEC_EACH (file, &layout->plan->files)
        if (file->bytes &&
            !(new_folder_place(folder, file->path, to) && write_synced(folder->writing, file, to)))
            return false;
    return true;
}
