#include "base/access.h"

#include <linux/limits.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/xattr.h>

#include "base/byte_order.h"
#include "base/sys.h"

#define ACL_ATTRIBUTE "system.posix_acl_access"

mode_t mode_for_another_group(mode_t mode)
{
    mode_t common = mode & mode >> 3 & S_IRWXO;
    return (mode & ~(mode_t)(S_IRWXG | S_IRWXO)) | common << 3 | common;
}

/* Under an ACL, the group's bits are only a mask, and a named user or group can be shut out. */
static bool apply_acl(const char *path, unsigned needed, mode_t *mode)
{
    /* A filesystem without ACLs answers with any of several errors. */
    if (getxattr(path, ACL_ATTRIBUTE, NULL, 0) <= 0)
        return true;
    AUTO_FREE unsigned char *acl = mem_alloc(XATTR_SIZE_MAX);
    if (!acl)
        return false;
    ssize_t length = getxattr(path, ACL_ATTRIBUTE, acl, XATTR_SIZE_MAX);
    if (length < 0)
        return FAIL_ERRNO("cannot read the ACL of %s", path);
    const size_t step = sizeof(struct posix_acl_xattr_entry);
    for (size_t at = sizeof(struct posix_acl_xattr_header); at + step <= (size_t)length;
         at += step) {
        uint64_t tag = load_little_endian(acl + at, 2);
        if (load_little_endian(acl + at + 2, 2) & needed)
            continue;
        if (tag == ACL_GROUP_OBJ)
            *mode &= ~(mode_t)S_IRWXG;
        if (tag == ACL_USER || tag == ACL_GROUP)
            *mode &= S_IRWXU;
    }
    return true;
}

static bool narrow(struct access *access, const struct stat *status, const char *path)
{
    bool is_folder = S_ISDIR(status->st_mode);
    mode_t mode = status->st_mode;
    if (!apply_acl(path, is_folder ? ACL_EXECUTE : ACL_READ, &mode))
        return false;
    if (is_folder)
        mode = (mode & S_IXGRP ? S_IRWXG : 0) | (mode & S_IXOTH ? S_IRWXO : 0);
    bool group_matters = !(mode & S_IRGRP) != !(mode & S_IROTH);
    if (group_matters && access->group == ANY_GROUP)
        access->group = status->st_gid;
    else if (group_matters && access->group != status->st_gid)
        mode = mode_for_another_group(mode);
    access->mode &= mode | S_IRWXU;
    return true;
}

bool access_narrow(struct access *access, struct file file)
{
    struct stat status;
    if (!file_stat(file, &status))
        return false;
    /* The file's name may lead elsewhere by now. */
    char path[PATH_MAX];
    if (!path_format(path, "/proc/self/fd/%d", file.fd))
        return false;
    return narrow(access, &status, path);
}

bool access_narrow_by_path(struct access *access, const char *path)
{
    struct stat status;
    if (sys_stat(path, &status) != 0)
        return FAIL_ERRNO("cannot examine %s", path);
    return narrow(access, &status, path);
}

static bool has_wrong_group(struct access access, const struct stat *status)
{
    return access.group != ANY_GROUP && status->st_gid != access.group;
}

/* Where the group cannot be had, or the storage has no owners, the narrower mode stays. */
static bool widen_to_group(struct access access, struct file file, mode_t mode)
{
    if (sys_fchown(file.fd, (uid_t)-1, access.group) != 0)
        return true;
    if (sys_fchmod(file.fd, mode & ALLPERMS) == 0 || errno == EPERM || errno == ENOTSUP ||
        errno == ENOSYS)
        return true;
    return FAIL_ERRNO("cannot set the mode of %s", file.path);
}

bool access_create_file(struct access access, struct file *file, const char *path)
{
    const int flags = O_WRONLY | O_CREAT | O_EXCL;
    struct stat status;
    if (!file_open(file, path, flags, access.mode))
        return false;
    if (access.group == ANY_GROUP)
        return true;
    if (!file_stat(*file, &status))
        return false;
    if (!has_wrong_group(access, &status))
        return true;
    /* A member of the wrong group may have opened it already, so a chmod would come too late. */
    file_close(file);
    if (!io_remove(path))
        return false;
    if (!file_open(file, path, flags, mode_for_another_group(access.mode)))
        return false;
    return widen_to_group(access, *file, status.st_mode);
}

bool access_make_folder(struct access access, const char *path)
{
    if (path_is_folder(path))
        return true;
    mode_t mode = access.mode | (access.mode & (S_IRUSR | S_IRGRP | S_IROTH)) >> 2;
    if (!io_make_folder(path, mode))
        return false;
    if (access.group == ANY_GROUP)
        return true;
    AUTO_CLOSE struct file folder = NO_FILE;
    struct stat status;
    if (!file_open(&folder, path, O_RDONLY | O_DIRECTORY, 0))
        return false;
    if (!file_stat(folder, &status))
        return false;
    if (!has_wrong_group(access, &status))
        return true;
    /* Storage that cannot change a mode has its own idea of access, and the files are narrow. */
    if (sys_fchmod(folder.fd, mode_for_another_group(status.st_mode & ALLPERMS)) != 0)
        return true;
    return widen_to_group(access, folder, status.st_mode);
}
