#include "stage/lock.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/mounts.h"
#include "base/report.h"
#include "base/switched_file.h"

enum { OWNED, IDLE };

/* `fusermount3 -u` returns a moment before the daemon notices, so it still looks idle then. */
#define UNMOUNT_GRACE (2 * SECOND)
#define SILENT_WAIT SECOND

/* Only read locks can be set on a folder, so each holder sets one and looks for others. */
static bool set_byte(struct held_lock lock, int which, short type)
{
    struct flock range = {.l_type = type, .l_start = (off_t)lock.byte + which, .l_len = 1};
    return fcntl(lock.folder, F_OFD_SETLK, &range) == 0;
}

static bool held_by_another(struct held_lock lock, int which)
{
    struct flock range = {.l_type = F_WRLCK, .l_start = (off_t)lock.byte + which, .l_len = 1};
    return fcntl(lock.folder, F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

static uint64_t byte_of(const char *real, bool is_share)
{
    return hash_string(path_name(real), is_share) >> 3 << 1;
}

static bool resolve(PATH_OUT(real), PATH_OUT(folder), const char *path)
{
    if (!path_home(real, path) && !path_in_real_folder(real, path))
        return false;
    path_folder(folder, real);
    return true;
}

static bool fail_as_mounted(const char *real)
{
    AUTO_BUF struct buf points = {0};
    buf_writers(&points, real);
    return buf_ok(&points) &&
           FAIL(EBUSY, "%s is already mounted for writing at %s; use that mount, or end it first",
                real, points.data);
}

/* Fails once the holder is known to be an idle mount, or has seemed one for `grace`. */
static bool wait_until_free(struct held_lock lock, const char *real, int64_t grace)
{
    int64_t start = clock_steady(), last_busy = start;
    bool announced = false;
    while (held_by_another(lock, OWNED)) {
        int64_t now = clock_steady();
        struct mount_entry mount;
        if (!held_by_another(lock, IDLE))
            last_busy = now;
        else if (grace && mounts_find_writer(real, &mount))
            return fail_as_mounted(real);
        else if (now - last_busy >= grace)
            return FAIL(EBUSY, "%s is already mounted for writing; end that mount first", real);
        if (!announced && last_busy - start > SILENT_WAIT) {
            notice("waiting for the running commit of %s", real);
            announced = true;
        }
        clock_sleep(MILLISECOND + (int64_t)(random_u64() % (4 * MILLISECOND)));
    }
    return true;
}

static bool open_folder(struct locks *locks, const char *folder, int *fd)
{
    uint32_t known = map_get(&locks->folder_by_path, folder);
    if (known != NOT_FOUND) {
        *fd = locks->folders.items[known];
        return true;
    }
    struct file file;
    const char *key = arena_strdup(&locks->arena, folder);
    if (!key || !VEC_RESERVE(&locks->folders, 1) ||
        !file_open(&file, folder, O_RDONLY | O_DIRECTORY, 0))
        return false;
    *fd = locks->folders.items[locks->folders.count++] = file.fd;
    return map_add(&locks->folder_by_path, key, locks->folders.count - 1, NULL);
}

bool locks_take(struct locks *locks, const char *path)
{
    char real[PATH_MAX], folder[PATH_MAX];
    if (!resolve(real, folder, path))
        return false;
    if (map_get(&locks->held_paths, real) != NOT_FOUND)
        return true;
    struct held_lock lock = {.byte = byte_of(real, false)};
    if (!open_folder(locks, folder, &lock.folder))
        return false;
    for (;;) {
        if (!wait_until_free(lock, real, UNMOUNT_GRACE))
            return false;
        if (!set_byte(lock, OWNED, F_RDLCK)) {
            notice("cannot lock %s: %s; take care that nothing else writes it", real,
                   strerror(errno));
            return true;
        }
        if (!held_by_another(lock, OWNED))
            break;
        set_byte(lock, OWNED, F_UNLCK);
    }
    if (locks->idle)
        set_byte(lock, IDLE, F_RDLCK);
    const char *key = arena_strdup(&locks->arena, real);
    return key && VEC_PUSH(&locks->held, lock) && map_add(&locks->held_paths, key, 0, NULL);
}

bool locks_share(struct locks *locks, const char *path)
{
    char real[PATH_MAX], folder[PATH_MAX];
    int fd;
    if (!resolve(real, folder, path) || !open_folder(locks, folder, &fd))
        return false;
    struct held_lock owner = {fd, byte_of(real, false)}, share = {fd, byte_of(real, true), true};
    /* A commit turns busy and then looks for shares, so one of the two sees the other. */
    for (;;) {
        wait_until_free(owner, real, 0);
        /* Where the storage has no locks, locks_take() tells the writer so. */
        if (!set_byte(share, OWNED, F_RDLCK))
            return true;
        if (!held_by_another(owner, OWNED) || held_by_another(owner, IDLE))
            return VEC_PUSH(&locks->held, share);
        set_byte(share, OWNED, F_UNLCK);
    }
}

void locks_drop_shares(struct locks *locks)
{
    size_t kept = 0;
    VEC_EACH (lock, &locks->held) {
        if (!lock->is_share) {
            locks->held.items[kept++] = *lock;
            continue;
        }
        set_byte(*lock, OWNED, F_UNLCK);
        set_byte(*lock, IDLE, F_UNLCK);
    }
    locks->held.count = kept;
}

void locks_set_idle(struct locks *locks, bool idle)
{
    /* The byte is only a hint to those who wait, so a failure costs them time and nothing else. */
    locks->idle = idle;
    VEC_EACH (lock, &locks->held)
        set_byte(*lock, IDLE, idle ? F_RDLCK : F_UNLCK);
}

void locks_release(struct locks *locks)
{
    VEC_EACH (fd, &locks->folders)
        close(*fd);
    free(locks->held.items);
    free(locks->folders.items);
    map_free(&locks->folder_by_path);
    map_free(&locks->held_paths);
    arena_free(&locks->arena);
    *locks = (struct locks){0};
}

/* A descriptor does not see the locks that were set through it. */
static bool is_held_by_others(const struct locks *own, const char *path, bool is_share)
{
    char real[PATH_MAX], folder[PATH_MAX];
    AUTO_CLOSE struct file file = NO_FILE;
    if (!resolve(real, folder, path))
        return false;
    uint32_t known = own ? map_get(&own->folder_by_path, folder) : NOT_FOUND;
    if (known == NOT_FOUND && !file_open(&file, folder, O_RDONLY | O_DIRECTORY, 0))
        return false;
    int fd = known == NOT_FOUND ? file.fd : own->folders.items[known];
    return held_by_another((struct held_lock){fd, byte_of(real, is_share)}, OWNED);
}

bool locks_are_owned_by_others(const struct locks *own, const char *path)
{
    return is_held_by_others(own, path, false);
}

bool locks_are_shared_by_others(const struct locks *own, const char *path)
{
    return is_held_by_others(own, path, true);
}

bool locks_are_taken(const char *path)
{
    return locks_are_owned_by_others(NULL, path) || locks_are_shared_by_others(NULL, path);
}

void locks_wait_for_commit(const char *path)
{
    char real[PATH_MAX], folder[PATH_MAX];
    AUTO_CLOSE struct file file = NO_FILE;
    if (!resolve(real, folder, path) || !file_open(&file, folder, O_RDONLY | O_DIRECTORY, 0))
        return;
    wait_until_free((struct held_lock){file.fd, byte_of(real, false)}, real, UNMOUNT_GRACE);
    wait_until_free((struct held_lock){file.fd, byte_of(real, true)}, real, UNMOUNT_GRACE);
}
