#include "support/seam.h"

#include <cJSON.h>
#include <stdio.h>
#include <unistd.h>

#include "base/io.h"
#include "base/sys.h"
#include "support/harness.h"
#include "support/tape.h"

#define WRAPPED(name) __typeof__(sys_##name) __real_sys_##name, __wrap_sys_##name
WRAPPED(realloc);
WRAPPED(calloc);
WRAPPED(open);
WRAPPED(stat);
WRAPPED(fstat);
WRAPPED(pread);
WRAPPED(pwrite);
WRAPPED(copy_range);
WRAPPED(clone_range);
WRAPPED(ftruncate);
WRAPPED(fsync);
WRAPPED(fchmod);
WRAPPED(fchown);
WRAPPED(fsetxattr);
WRAPPED(set_mtime);
WRAPPED(mkdir);
WRAPPED(link);
WRAPPED(symlink);
WRAPPED(rename);
WRAPPED(remove);
WRAPPED(boot_id);

struct seam seam;

static struct {
    struct injection injection;
    size_t nth;
    _Atomic size_t calls; /* the threads of the pool make some */
} armed;

void seam_arm(struct injection injection, size_t nth)
{
    armed.injection = injection;
    armed.nth = nth;
    armed.calls = 0;
    seam.struck_staged_data = false;
}

bool seam_disarm(void)
{
    armed.injection.failure = NO_FAILURE;
    return armed.calls > armed.nth;
}

static bool strikes(enum failure failure, int code)
{
    if (armed.injection.failure != failure)
        return false;
    size_t call = armed.calls++;
    if (call < armed.nth || (call > armed.nth && !armed.injection.lasting))
        return false;
    errno = code;
    return true;
}

static bool call_fails(void)
{
    return strikes(IO_ERROR, EIO);
}

static bool growth_fails(void)
{
    return call_fails() || strikes(DISK_FULL, ENOSPC);
}

/* May shorten the write instead. */
static bool write_fails(size_t *size)
{
    if (armed.injection.failure == TORN_WRITE && armed.calls > armed.nth &&
        (armed.injection.lasting || armed.calls == armed.nth + 1)) {
        armed.calls++;
        errno = ENOSPC;
        return true;
    }
    if (strikes(SHORT_WRITE, 0) || strikes(TORN_WRITE, 0))
        *size -= *size / 2;
    return growth_fails();
}

static bool lacks_feature(int code)
{
    if (seam.filesystem == BARE)
        errno = code;
    return seam.filesystem == BARE;
}

static void note_change(int fd, uint64_t offset, uint64_t size)
{
    if (seam.filesystem == COARSE_CLOCK)
        REQUIRE(__real_sys_set_mtime(fd, (struct timespec){FIXED_TIME, 0}) == 0);
    tape_note_change(seam.tape, fd, offset, size);
}

/* The result of a call that has taken the name `from` away, or given the name `to`, or both. */
static int note_names(int result, const char *from, const char *to, bool created)
{
    if (result != 0)
        return result;
    tape_note_names(seam.tape, from, to, created);
    return strikes(LOST_REPLY, EIO) ? -1 : 0;
}

static int fail_on(const char *path)
{
    seam.struck_staged_data |= starts_with(path_name(path), "data-");
    return -1;
}

void *__wrap_sys_realloc(void *memory, size_t size)
{
    return strikes(OUT_OF_MEMORY, ENOMEM) ? NULL : __real_sys_realloc(memory, size);
}

void *__wrap_sys_calloc(size_t count, size_t size)
{
    return strikes(OUT_OF_MEMORY, ENOMEM) ? NULL : __real_sys_calloc(count, size);
}

static void *allocate_for_cjson(size_t size)
{
    return __wrap_sys_realloc(NULL, size);
}

void seam_reset(void)
{
    seam = (struct seam){0};
    seam_disarm();
    cJSON_InitHooks(&(cJSON_Hooks){allocate_for_cjson, free});
}

int __wrap_sys_open(const char *path, int flags, mode_t mode)
{
    if (flags & O_CREAT ? growth_fails() : call_fails())
        return fail_on(path);
    bool creates = seam.tape && flags & O_CREAT && !path_exists(path);
    int fd = __real_sys_open(path, flags, mode);
    if (fd >= 0 && creates)
        tape_note_names(seam.tape, NULL, path, true);
    if (fd >= 0 && (creates || flags & O_TRUNC))
        note_change(fd, 0, 0);
    return fd;
}

int __wrap_sys_stat(const char *path, struct stat *status)
{
    return call_fails() ? -1 : __real_sys_stat(path, status);
}

int __wrap_sys_fstat(int fd, struct stat *status)
{
    return call_fails() ? -1 : __real_sys_fstat(fd, status);
}

ssize_t __wrap_sys_pread(int fd, void *data, size_t size, uint64_t offset)
{
    return call_fails() ? -1 : __real_sys_pread(fd, data, size, offset);
}

ssize_t __wrap_sys_pwrite(int fd, const void *data, size_t size, uint64_t offset)
{
    ssize_t done = write_fails(&size) ? -1 : __real_sys_pwrite(fd, data, size, offset);
    if (done > 0)
        note_change(fd, offset, (uint64_t)done);
    return done;
}

ssize_t __wrap_sys_copy_range(int from, uint64_t from_offset, int to, uint64_t to_offset,
                              size_t size)
{
    if (lacks_feature(ENOSYS) || write_fails(&size))
        return -1;
    ssize_t done = __real_sys_copy_range(from, from_offset, to, to_offset, size);
    if (done > 0)
        note_change(to, to_offset, (uint64_t)done);
    return done;
}

int __wrap_sys_clone_range(int from, uint64_t from_offset, int to, uint64_t to_offset,
                           uint64_t size)
{
    errno = ENOTSUP;
    if (seam.filesystem != CLONING || growth_fails())
        return -1;
    /* The kernel refuses parts of blocks, and takes a size of 0 for the whole file. */
    REQUIRE(size && (from_offset | to_offset | size) % 4096 == 0);
    AUTO_FREE char *bytes = malloc(size);
    REQUIRE(bytes && __real_sys_pread(from, bytes, size, from_offset) == (ssize_t)size &&
            __real_sys_pwrite(to, bytes, size, to_offset) == (ssize_t)size);
    note_change(to, to_offset, size);
    seam.clones++;
    return 0;
}

int __wrap_sys_ftruncate(int fd, uint64_t size)
{
    if (growth_fails() || __real_sys_ftruncate(fd, size) != 0)
        return -1;
    note_change(fd, 0, 0);
    return 0;
}

/* Never reaches the disk: the tape decides what a power loss spares. */
int __wrap_sys_fsync(int fd)
{
    char path[PATH_MAX];
    if (!growth_fails()) {
        tape_note_sync(seam.tape, fd);
        return 0;
    }
    path_of_descriptor(path, fd);
    return fail_on(path);
}

int __wrap_sys_fchmod(int fd, mode_t mode)
{
    return call_fails() ? -1 : __real_sys_fchmod(fd, mode);
}

int __wrap_sys_fchown(int fd, uid_t owner, gid_t group)
{
    return call_fails() ? -1 : __real_sys_fchown(fd, owner, group);
}

int __wrap_sys_fsetxattr(int fd, const char *name, const void *value, size_t size)
{
    if (lacks_feature(ENOTSUP) || growth_fails())
        return -1;
    return __real_sys_fsetxattr(fd, name, value, size);
}

int __wrap_sys_set_mtime(int fd, struct timespec mtime)
{
    if (call_fails() || __real_sys_set_mtime(fd, mtime) != 0)
        return -1;
    tape_note_change(seam.tape, fd, 0, 0);
    return 0;
}

int __wrap_sys_mkdir(const char *path, mode_t mode)
{
    return growth_fails() ? -1 : note_names(__real_sys_mkdir(path, mode), NULL, path, true);
}

int __wrap_sys_link(const char *from, const char *to)
{
    if (lacks_feature(EPERM) || growth_fails())
        return -1;
    return note_names(__real_sys_link(from, to), NULL, to, false);
}

int __wrap_sys_symlink(const char *target, const char *path)
{
    return growth_fails() ? -1 : note_names(__real_sys_symlink(target, path), NULL, path, true);
}

int __wrap_sys_rename(const char *from, const char *to, unsigned flags)
{
    if ((flags && lacks_feature(EINVAL)) || growth_fails())
        return -1;
    int result = __real_sys_rename(from, to, flags);
    /* Renaming one hard link over another of the same file does nothing. */
    return note_names(result, result == 0 && path_exists(from) ? NULL : from, to, false);
}

int __wrap_sys_remove(const char *path)
{
    return call_fails() ? -1 : note_names(__real_sys_remove(path), path, NULL, false);
}

void __wrap_sys_boot_id(char id[static 40])
{
    snprintf(id, 40, "boot-%u", seam.boot);
}
