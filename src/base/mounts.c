#include "base/mounts.h"

#include <fcntl.h>
#include <libmount.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/mem.h"

typedef bool matcher(const struct mount_entry *entry, const void *wanted);

static bool read_entry(struct libmnt_fs *mount, struct mount_entry *entry)
{
    const char *type = mnt_fs_get_fstype(mount), *source = mnt_fs_get_source(mount);
    const char *options = mnt_fs_get_fs_options(mount);
    if (!type || !str_eq(type, FILESYSTEM_TYPE) || !options)
        return false;
    snprintf(entry->point, sizeof entry->point, "%s", mnt_fs_get_target(mount));
    snprintf(entry->source, sizeof entry->source, "%s", source ? source : "");
    entry->major = major(mnt_fs_get_devno(mount));
    entry->minor = minor(mnt_fs_get_devno(mount));
    char *owner;
    bool has_owner = mnt_optstr_get_option(options, "user_id", &owner, NULL) == 0 && owner;
    entry->owner = has_owner ? (uid_t)strtoul(owner, NULL, 10) : 0;
    entry->read_only = mnt_optstr_get_option(options, "ro", NULL, NULL) == 0;
    return true;
}

/* Counts the matches, and gives the last, which is the one on top. */
static size_t find(matcher *matches, const void *wanted, struct mount_entry *found)
{
    struct libmnt_table *table = mnt_new_table_from_file("/proc/self/mountinfo");
    struct libmnt_iter *iterator = mnt_new_iter(MNT_ITER_FORWARD);
    struct libmnt_fs *mount;
    struct mount_entry entry;
    size_t count = 0;
    while (table && iterator && mnt_table_next_fs(table, iterator, &mount) == 0) {
        if (read_entry(mount, &entry) && matches(&entry, wanted)) {
            *found = entry;
            count++;
        }
    }
    mnt_free_iter(iterator);
    mnt_unref_table(table);
    return count;
}

static bool is_at(const struct mount_entry *entry, const void *point)
{
    return str_eq(entry->point, point);
}

static bool is_around(const struct mount_entry *entry, const void *path)
{
    return path_within(path, entry->point);
}

static bool writes(const struct mount_entry *entry, const void *source)
{
    return !entry->read_only && str_eq(entry->source, source);
}

/* The device number alone will not do: the very next mount gets it as soon as it is free. */
static bool is_same(const struct mount_entry *entry, const void *wanted)
{
    const struct mount_entry *other = wanted;
    return entry->major == other->major && entry->minor == other->minor &&
           entry->read_only == other->read_only && str_eq(entry->source, other->source);
}

bool mounts_find_at(const char *point, struct mount_entry *found)
{
    return find(is_at, point, found);
}

bool mounts_find_writer(const char *source, struct mount_entry *found)
{
    return find(writes, source, found);
}

bool mounts_find_around(const char *path, struct mount_entry *found)
{
    return find(is_around, path, found);
}

size_t mounts_count(const struct mount_entry *mount)
{
    struct mount_entry found;
    return find(is_same, mount, &found);
}

struct gathering {
    const char *source;
    mount_list *mounts;
};

/* Matches only a writer that memory was lacking for. */
static bool fails_to_gather(const struct mount_entry *entry, const void *context)
{
    const struct gathering *gathering = context;
    if (!writes(entry, gathering->source))
        return false;
    VEC_EACH (known, gathering->mounts) {
        if (!is_same(entry, known))
            continue;
        *known = *entry;
        return false;
    }
    return !VEC_PUSH(gathering->mounts, *entry);
}

bool mounts_list_writers(const char *source, mount_list *mounts)
{
    struct mount_entry lost;
    return !find(fails_to_gather, &(struct gathering){source, mounts}, &lost);
}

void buf_writers(struct buf *out, const char *source)
{
    AUTO_VEC mount_list mounts = {0};
    out->failed |= !mounts_list_writers(source, &mounts);
    VEC_EACH (mount, &mounts)
        buf_printf(out, "%s%s", mount == mounts.items ? "" : " and ", mount->point);
}

static bool has_device(const struct mount_entry *entry, const void *wanted)
{
    const struct statx *status = wanted;
    return entry->major == status->stx_dev_major && entry->minor == status->stx_dev_minor;
}

/* The kernel answers this from its cache, so the root of a mount can be asked about. */
static bool peek(const char *path, int flags, struct statx *status)
{
    return statx(AT_FDCWD, path, flags | AT_STATX_DONT_SYNC, STATX_TYPE, status) == 0;
}

static bool is_in_other_mount(const struct statx *status, const struct statx *home)
{
    struct mount_entry found;
    if (status->stx_dev_major == home->stx_dev_major &&
        status->stx_dev_minor == home->stx_dev_minor)
        return false;
    return find(has_device, status, &found);
}

/* Takes the kernel's steps one by one. Where one fails, the kernel would get no further either. */
bool mounts_lie_behind(const char *path)
{
    char reached[PATH_MAX], rest[PATH_MAX], next[PATH_MAX], target[PATH_MAX];
    struct statx home, status;
    path_folder(reached, path);
    if (!peek(reached, 0, &home) || !path_copy(rest, path_name(path)))
        return false;
    for (unsigned symlinks = 0; *rest && symlinks <= SYMLINK_LIMIT;) {
        int length = (int)strcspn(rest, "/");
        /* What is too long to follow counts as behind a mount, which is the safe guess. */
        if (!path_format(next, "%s/%.*s", reached, length, rest))
            return true;
        const char *after = rest + length + strspn(rest + length, "/");
        memmove(rest, after, strlen(after) + 1);
        if (!peek(next, AT_SYMLINK_NOFOLLOW, &status))
            return false;
        if (is_in_other_mount(&status, &home))
            return true;
        if (!S_ISLNK(status.stx_mode)) {
            memcpy(reached, next, strlen(next) + 1);
            continue;
        }
        ssize_t target_length = readlink(next, target, sizeof target);
        if (target_length <= 0)
            return false;
        if (!path_format(rest, "%.*s/%s", (int)target_length, target, rest))
            return true;
        if (*target == '/')
            *reached = '\0';
        symlinks++;
    }
    return false;
}
