#include "store/lock.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/mounts.h"
#include "base/relay_link.h"
#include "base/report.h"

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

static bool resolve(PATH_OUT(real), PATH_OUT(folder), uint64_t *byte, const char *path)
{
    if (!path_home(real, path) && !path_in_real_folder(real, path))
        return false;
    path_folder(folder, real);
    *byte = hash_string(path_name(real), 0) >> 3 << 1;
    return true;
}

static bool wait_until_free(struct held_lock lock, const char *real)
{
    int64_t start = clock_steady(), last_busy = start;
    bool announced = false;
    while (held_by_another(lock, OWNED)) {
        int64_t now = clock_steady();
        struct mount_entry mount;
        if (!held_by_another(lock, IDLE))
            last_busy = now;
        else if (mounts_find_writer(real, &mount))
            return FAIL(EBUSY,
                        "%s is already mounted for writing at %s; use that mount, or end it first",
                        real, mount.point);
        else if (now - last_busy > UNMOUNT_GRACE)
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
    struct held_lock lock;
    if (!resolve(real, folder, &lock.byte, path))
        return false;
    if (map_get(&locks->held_paths, real) != NOT_FOUND)
        return true;
    if (!open_folder(locks, folder, &lock.folder))
        return false;
    for (;;) {
        if (!wait_until_free(lock, real))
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

static bool open_to_ask(struct file *file, struct held_lock *lock, PATH_OUT(real), const char *path)
{
    char folder[PATH_MAX];
    if (!resolve(real, folder, &lock->byte, path) ||
        !file_open(file, folder, O_RDONLY | O_DIRECTORY, 0))
        return false;
    file->path = path;
    lock->folder = file->fd;
    return true;
}

bool locks_are_taken(const char *path)
{
    char real[PATH_MAX];
    struct held_lock lock;
    AUTO_CLOSE struct file file = NO_FILE;
    return open_to_ask(&file, &lock, real, path) && held_by_another(lock, OWNED);
}

void locks_wait_for_commit(const char *path)
{
    char real[PATH_MAX];
    struct held_lock lock;
    AUTO_CLOSE struct file file = NO_FILE;
    if (open_to_ask(&file, &lock, real, path))
        wait_until_free(lock, real);
}
