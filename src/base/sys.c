#include "base/sys.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/xattr.h>
#include <unistd.h>

void *sys_realloc(void *memory, size_t size)
{
    return realloc(memory, size);
}

void *sys_calloc(size_t count, size_t size)
{
    return calloc(count, size);
}

int sys_open(const char *path, int flags, mode_t mode)
{
    return open(path, flags | O_CLOEXEC | O_NOCTTY, mode);
}

int sys_stat(const char *path, struct stat *status)
{
    return stat(path, status);
}

int sys_fstat(int fd, struct stat *status)
{
    return fstat(fd, status);
}

ssize_t sys_pread(int fd, void *data, size_t size, uint64_t offset)
{
    return pread(fd, data, size, (off_t)offset);
}

ssize_t sys_pwrite(int fd, const void *data, size_t size, uint64_t offset)
{
    return pwrite(fd, data, size, (off_t)offset);
}

ssize_t sys_copy_range(int from, uint64_t from_offset, int to, uint64_t to_offset, size_t size)
{
    loff_t in = (loff_t)from_offset, out = (loff_t)to_offset;
    return copy_file_range(from, &in, to, &out, size, 0);
}

int sys_clone_range(int from, uint64_t from_offset, int to, uint64_t to_offset, uint64_t size)
{
    struct file_clone_range range = {from, from_offset, size, to_offset};
    return ioctl(to, FICLONERANGE, &range);
}

int sys_ftruncate(int fd, uint64_t size)
{
    return ftruncate(fd, (off_t)size);
}

int sys_fsync(int fd)
{
    return fsync(fd);
}

int sys_fchmod(int fd, mode_t mode)
{
    return fchmod(fd, mode);
}

int sys_fchown(int fd, uid_t owner, gid_t group)
{
    return fchown(fd, owner, group);
}

int sys_fsetxattr(int fd, const char *name, const void *value, size_t size)
{
    return fsetxattr(fd, name, value, size, 0);
}

int sys_set_mtime(int fd, struct timespec mtime)
{
    return futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, mtime});
}

int sys_mkdir(const char *path, mode_t mode)
{
    return mkdir(path, mode);
}

int sys_link(const char *from, const char *to)
{
    return link(from, to);
}

int sys_symlink(const char *target, const char *path)
{
    return symlink(target, path);
}

int sys_rename(const char *from, const char *to, unsigned flags)
{
    return flags ? renameat2(AT_FDCWD, from, AT_FDCWD, to, flags) : rename(from, to);
}

int sys_remove(const char *path)
{
    return remove(path);
}

void sys_boot_id(char id[static 40])
{
    int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? 0 : read(fd, id, 36);
    id[length == 36 ? 36 : 0] = '\0';
    if (fd >= 0)
        close(fd);
}
