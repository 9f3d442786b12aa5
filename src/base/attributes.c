#include "base/attributes.h"

#include <linux/limits.h>
#include <sys/xattr.h>

#include "base/access.h"
#include "base/hash.h"
#include "base/report.h"
#include "base/sys.h"

/* Whether errno says that this user or filesystem cannot do it, as opposed to a fault. */
static bool is_out_of_reach(void)
{
    return errno == EPERM || errno == EACCES || errno == ENOTSUP || errno == ENOSYS ||
           errno == EINVAL;
}

/* Narrows the mode in `wanted` if its group cannot be kept. */
static bool copy_owner(struct stat *wanted, struct file from, struct file to)
{
    struct stat status;
    if (!file_stat(to, &status))
        return false;
    if (status.st_uid == wanted->st_uid && status.st_gid == wanted->st_gid)
        return true;
    if (sys_fchown(to.fd, wanted->st_uid, wanted->st_gid) == 0)
        return true;
    if (!is_out_of_reach())
        return FAIL_ERRNO("cannot set the owner of %s", to.path);
    bool group_kept = sys_fchown(to.fd, (uid_t)-1, wanted->st_gid) == 0;
    if (!group_kept && status.st_gid != wanted->st_gid)
        wanted->st_mode = mode_for_another_group(wanted->st_mode);
    notice("%s: you may not give files away, so the new one has your user%s", from.path,
           group_kept ? "" : " and group");
    return true;
}

/* Filesystems without xattrs answer with anything from ENOTSUP to, in rclone's case, EIO. */
static bool has_xattrs(struct file file)
{
    return flistxattr(file.fd, NULL, 0) > 0;
}

typedef bool xattr_visitor(void *context, const char *name, const char *value, size_t size);

static bool for_each_xattr(struct file file, xattr_visitor *visit, void *context)
{
    AUTO_FREE char *names = mem_alloc(XATTR_LIST_MAX + XATTR_SIZE_MAX);
    if (!names)
        return false;
    char *value = names + XATTR_LIST_MAX;
    ssize_t length = flistxattr(file.fd, names, XATTR_LIST_MAX);
    if (length < 0)
        return FAIL_ERRNO("cannot list the attributes of %s", file.path);
    for (const char *name = names; name < names + length; name += strlen(name) + 1) {
        ssize_t size = fgetxattr(file.fd, name, value, XATTR_SIZE_MAX);
        if (size < 0 && errno != ENODATA && !is_out_of_reach())
            return FAIL_ERRNO("cannot read the attribute %s of %s", name, file.path);
        if (size >= 0 && !visit(context, name, value, (size_t)size))
            return false;
    }
    return true;
}

static bool add_to_digest(void *context, const char *name, const char *value, size_t size)
{
    *(uint64_t *)context += hash_bytes(value, size, hash_string(name, 0));
    return true;
}

bool digest_xattrs(struct file file, uint64_t *digest)
{
    *digest = 0;
    return !has_xattrs(file) || for_each_xattr(file, add_to_digest, digest);
}

struct file_pair {
    struct file from, to;
};

static bool set_xattr(void *context, const char *name, const char *value, size_t size)
{
    const struct file_pair *files = context;
    if (sys_fsetxattr(files->to.fd, name, value, size) == 0)
        return true;
    if (!is_out_of_reach())
        return FAIL_ERRNO("cannot copy the attribute %s of %s", name, files->from.path);
    notice("%s: cannot keep the attribute %s: %s", files->from.path, name, strerror(errno));
    return true;
}

static bool copy_xattrs(struct file from, struct file to)
{
    /* The new file may have inherited an ACL from its folder that the old one lacks. */
    if (has_xattrs(to) && fremovexattr(to.fd, "system.posix_acl_access") != 0 && errno != ENODATA &&
        !is_out_of_reach())
        return FAIL_ERRNO("cannot set the ACL of %s", to.path);
    return !has_xattrs(from) || for_each_xattr(from, set_xattr, &(struct file_pair){from, to});
}

bool copy_attributes(struct file from, struct file to)
{
    struct stat status;
    if (!file_stat(from, &status) || !copy_owner(&status, from, to) || !copy_xattrs(from, to))
        return false;
    if (sys_fchmod(to.fd, status.st_mode & ALLPERMS) != 0 && !is_out_of_reach())
        return FAIL_ERRNO("cannot set the mode of %s", to.path);
    return true;
}

bool copy_mtime(const struct stat *from, struct file to)
{
    return sys_set_mtime(to.fd, from->st_mtim) == 0 || is_out_of_reach() ||
           FAIL_ERRNO("cannot set the time of %s", to.path);
}
