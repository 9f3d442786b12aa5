#include "base/mounts.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/mem.h"

typedef bool matcher(const struct mount_entry *entry, const void *wanted);

/* The kernel writes spaces and backslashes as \ooo. */
static void unescape(PATH_OUT(out), const char *text)
{
    size_t length = 0;
    for (; *text && length < PATH_MAX - 1; text++) {
        if (*text == '\\' && strspn(text + 1, "01234567") >= 3) {
            out[length++] = (char)((text[1] - '0') << 6 | (text[2] - '0') << 3 | (text[3] - '0'));
            text += 3;
        } else {
            out[length++] = *text;
        }
    }
    out[length] = '\0';
}

/* ID PARENT MAJOR:MINOR ROOT POINT OPTIONS [TAGS...] - TYPE SOURCE SUPER_OPTIONS */
static bool parse_line(char *line, struct mount_entry *entry)
{
    char *tail = strstr(line, " - " FILESYSTEM_TYPE " "), *fields[6], *end;
    if (!tail)
        return false;
    tail += strlen(" - " FILESYSTEM_TYPE " ");
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (!(fields[i] = strsep(&line, " ")))
            return false;
    entry->major = (unsigned)strtoul(fields[2], &end, 10);
    entry->minor = (unsigned)strtoul(end + (*end == ':'), NULL, 10);
    unescape(entry->point, fields[4]);
    unescape(entry->source, strsep(&tail, " "));
    const char *owner = tail ? strstr(tail, "user_id=") : NULL;
    entry->owner = owner ? (uid_t)strtoul(owner + strlen("user_id="), NULL, 10) : 0;
    entry->read_only = tail && starts_with(tail, "ro");
    return true;
}

/* Counts the matches, and gives the last, which is the one on top. */
static size_t find(matcher *matches, const void *wanted, struct mount_entry *found)
{
    FILE *table = fopen("/proc/self/mountinfo", "re");
    if (!table)
        return 0;
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    struct mount_entry entry;
    size_t count = 0;
    while (getline(&line, &capacity, table) > 0) {
        if (parse_line(line, &entry) && matches(&entry, wanted)) {
            *found = entry;
            count++;
        }
    }
    fclose(table);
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
    enum { SYMLINK_LIMIT = 40 };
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
