/*
 * The I/O seam. Every allocation, and every call that reads or changes a model or its stage, goes
 * through these functions, which behave as their libc namesakes. The fault tests replace them at
 * link time, so they hold no logic and the product holds no test hooks.
 */
#pragma once

#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>

void *sys_realloc(void *memory, size_t size);
void *sys_calloc(size_t count, size_t size);

int sys_open(const char *path, int flags, mode_t mode);
int sys_stat(const char *path, struct stat *status);
int sys_fstat(int fd, struct stat *status);
ssize_t sys_pread(int fd, void *data, size_t size, uint64_t offset);
ssize_t sys_pwrite(int fd, const void *data, size_t size, uint64_t offset);
ssize_t sys_copy_range(int from, uint64_t from_offset, int to, uint64_t to_offset, size_t size);
int sys_clone_range(int from, uint64_t from_offset, int to, uint64_t to_offset, uint64_t size);
int sys_ftruncate(int fd, uint64_t size);
int sys_fsync(int fd);

int sys_fchmod(int fd, mode_t mode);
int sys_fchown(int fd, uid_t owner, gid_t group);
int sys_fsetxattr(int fd, const char *name, const void *value, size_t size);
int sys_set_mtime(int fd, struct timespec mtime);

int sys_mkdir(const char *path, mode_t mode);
int sys_link(const char *from, const char *to);
int sys_symlink(const char *target, const char *path);
int sys_rename(const char *from, const char *to, unsigned flags);
int sys_remove(const char *path);

/* A text that changes whenever the machine restarts; "" if the kernel does not tell. */
void sys_boot_id(char id[static 40]);
