#include "commit/output_companions.h"

#include "base/copy.h"
#include "base/report.h"
#include "bytes/copy.h"
#include "bytes/leaves.h"
#include "format/companion_names.h"

enum { NAMES_SHOWN = 20 };

bool companions_list_changes(const struct plan *plan, struct swap *swap)
{
    VEC_EACH (file, &plan->files)
        if (!VEC_PUSH(&swap->files, (struct swap_file){file->path, !file->bytes, .follows = true}))
            return false;
    return true;
}

/* An edited file is as public as the one that it replaces, whatever mode an editor gave it. */
static bool find_access(struct companion_output output, const struct planned_file *file,
                        struct access *access)
{
    char real[PATH_MAX];
    struct companion found;
    if (!companion_find(output.companions, file->path, &found) ||
        !companion_path(output.companions, file->path, real))
        return false;
    if (found.fate == FATE_CARRIED && S_ISREG(found.status.st_mode)) {
        *access =
            (struct access){(found.status.st_mode & ACCESSPERMS) | S_IRUSR | S_IWUSR, ANY_GROUP};
        return access_narrow_by_path(access, real);
    }
    *access = output.access;
    access->mode |= (access->mode & (S_IRUSR | S_IRGRP | S_IROTH)) >> 2;
    access->mode &= file->mode | S_IRUSR | S_IWUSR;
    return true;
}

static bool write_planned(struct companion_output output, const struct planned_file *file,
                          const char *path, struct file *out)
{
    struct access access;
    uint64_t size = bytes_size(file->bytes);
    if (!find_access(output, file, &access) || !access_create_file(access, out, path))
        return false;
    return file_presize(*out, size) && bytes_copy(file->bytes, 0, size, *out, 0);
}

bool companions_write_changes(struct companion_output output, const struct swap *swap)
{
    for (size_t i = 0; i < output.plan->files.count; i++) {
        const struct planned_file *file = &output.plan->files.items[i];
        char path[PATH_MAX];
        AUTO_CLOSE struct file out = NO_FILE;
        if (!file->bytes)
            continue;
        if (!swap_temporary(swap, i, path) || !write_planned(output, file, path, &out) ||
            !swap_seal(swap, i, out))
            return false;
    }
    return true;
}

struct tally {
    size_t count;
    struct buf names;
};

static void tally(struct tally *tally, const char *path)
{
    if (++tally->count <= NAMES_SHOWN)
        buf_printf(&tally->names, "%s%s", tally->count > 1 ? ", " : "", path);
    else if (tally->count == NAMES_SHOWN + 1)
        buf_str(&tally->names, ", ...");
}

static bool tally_copy(void *copies, const char *path, const struct companion *found)
{
    if (found->fate == FATE_COPY)
        tally(copies, path);
    return true;
}

bool companions_report_stale(struct companions *companions)
{
    struct tally copies = {0};
    bool ok = companions_walk(companions, "", tally_copy, &copies) && buf_ok(&copies.names);
    if (ok && copies.count)
        notice("warning: other copies of the weights will lack these edits (%zu): %s; some loaders "
               "prefer them, so remove or remake them",
               copies.count, copies.names.data);
    buf_free(&copies.names);
    return ok;
}

static bool tally_other_weights(void *others, const char *path, const struct companion *found)
{
    if (found->fate == FATE_CARRIED && S_ISREG(found->status.st_mode) &&
        names_readable_weights(path_name(path)))
        tally(others, path);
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

struct carrier {
    struct companion_output output;
    struct new_folder *folder;
    struct tally left_out[FATES];
};

/* Any other folder comes with its files, or goes with them. */
static bool carry_if_empty(struct carrier *carrier, const char *folder)
{
    char path[PATH_MAX], inside[PATH_MAX];
    CLEANUP(listing_free) struct listing listing = {0};
    if (!companion_path(carrier->output.companions, folder, path) || !io_list(path, &listing))
        return false;
    return listing.names.count ||
           (path_join(inside, folder, ".") && new_folder_place(carrier->folder, inside, path));
}

static bool carry_file(struct companion_output output, const char *path, const char *from,
                       const char *to)
{
    AUTO_BUF struct buf text = {0};
    AUTO_CLOSE struct file out = NO_FILE;
    if (!companion_rewrite(output.companions, path, &text))
        return false;
    if (!text.data)
        return copy_file(from, to, false);
    AUTO_BYTES struct bytes *bytes = bytes_of_text(&text);
    struct planned_file file = {.path = path, .bytes = bytes};
    return bytes && write_planned(output, &file, to, &out) && file_sync(out);
}

static bool carry(void *context, const char *path, const struct companion *found)
{
    struct carrier *carrier = context;
    char from[PATH_MAX], to[PATH_MAX];
    if (found->fate == FATE_IN_MOUNT)
        notice("%s leads into an stfs mount, and is left out; copy it yourself", path);
    if (found->fate != FATE_CARRIED) {
        tally(&carrier->left_out[found->fate], path);
        return true;
    }
    if (S_ISDIR(found->status.st_mode))
        return carry_if_empty(carrier, path);
    if (plan_find_file(carrier->output.plan, path))
        return true;
    if (!companion_path(carrier->output.companions, path, from) ||
        !new_folder_place(carrier->folder, path, to))
        return false;
    if (!path_exists(to))
        return carry_file(carrier->output, path, from, to);
    notice("%s is left out, since the new weights have its name", path);
    return true;
}

static bool carry_edited(struct carrier *carrier, const struct planned_file *file)
{
    char to[PATH_MAX];
    AUTO_CLOSE struct file out = NO_FILE;
    return new_folder_place(carrier->folder, file->path, to) &&
           write_planned(carrier->output, file, to, &out) && file_sync(out);
}

static bool report_left_out(struct carrier *carrier)
{
    static const char *const kinds[FATES] = {
        [FATE_COPY] = "other copies of the weights",
        [FATE_ALIAS] = "other names of the old weights",
        [FATE_TRAINER_STATE] = "a trainer's state",
        [FATE_BACKUP] = "backups",
        [FATE_DOTFILE] = "dotfiles",
        [FATE_UNREACHABLE] = "links and files that stfs cannot follow",
    };
    for (enum fate fate = FATE_COPY; fate <= FATE_UNREACHABLE; fate++) {
        struct tally *left_out = &carrier->left_out[fate];
        if (!buf_ok(&left_out->names))
            return false;
        if (left_out->count)
            notice("left out as %s (%zu): %s; copy yourself what you need", kinds[fate],
                   left_out->count, left_out->names.data);
    }
    return true;
}

bool companions_write_all(const struct plan *plan, struct new_folder *folder)
{
    struct carrier carrier = {{plan, folder->companions, folder->access}, folder};
    bool ok = companions_walk(folder->companions, "", carry, &carrier);
    VEC_EACH (file, &plan->files)
        ok = ok && (!file->bytes || carry_edited(&carrier, file));
    ok = ok && report_left_out(&carrier);
    for (enum fate fate = 0; fate < FATES; fate++)
        buf_free(&carrier.left_out[fate].names);
    return ok;
}
