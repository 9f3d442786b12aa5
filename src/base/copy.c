#include "base/copy.h"

#include <linux/limits.h>
#include <sys/statfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/report.h"
#include "base/sys.h"

#define KERNEL_CHUNK (16 * MIB)
#define BUFFER_SIZE MIB
/* What lies further behind a write is on disk by then, and its pages can be used again. */
#define CACHED_BEHIND (256 * MIB)
/* Below this, looking for holes and clones costs more than it saves. */
#define SMALL_RANGE (64 * KIB)

struct copy {
    struct file from, to;
    uint64_t from_offset, to_offset;
};

bool folder_can_clone(const char *folder)
{
    static const uint32_t kinds[] = {0x58465342 /* XFS */, 0x9123683E /* btrfs */,
                                     0xCA451A4E /* bcachefs */, 0x7461636F /* OCFS2 */};
    struct statfs filesystem;
    if (statfs(folder, &filesystem) != 0)
        return false;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if ((uint32_t)filesystem.f_type == kinds[i])
            return true;
    return false;
}

void start_writeback(struct file file, uint64_t offset, uint64_t size)
{
    /* Only hints: a failed write shows again in the sync. */
    if (size < MIB)
        return;
    sync_file_range(file.fd, (off_t)offset, (off_t)size, SYNC_FILE_RANGE_WRITE);
    if (offset >= CACHED_BEHIND)
        posix_fadvise(file.fd, (off_t)(offset - CACHED_BEHIND), (off_t)size, POSIX_FADV_DONTNEED);
}

static bool advance(struct copy *copy, uint64_t size)
{
    copy->from_offset += size;
    copy->to_offset += size;
    return progress_add(size);
}

static bool copy_through_memory(struct copy *copy, uint64_t size)
{
    AUTO_FREE char *buffer = mem_alloc((size_t)min_u64(size, BUFFER_SIZE));
    if (!buffer)
        return false;
    for (size_t part; size; size -= part) {
        part = (size_t)min_u64(size, BUFFER_SIZE);
        if (!file_read(copy->from, buffer, part, copy->from_offset) ||
            !file_write(copy->to, buffer, part, copy->to_offset))
            return false;
        start_writeback(copy->to, copy->to_offset, part);
        if (!advance(copy, part))
            return false;
    }
    return true;
}

static bool copy_bytes(struct copy *copy, uint64_t size)
{
    while (size) {
        ssize_t done = sys_copy_range(copy->from.fd, copy->from_offset, copy->to.fd,
                                      copy->to_offset, (size_t)min_u64(size, KERNEL_CHUNK));
        /* Whatever the cause, plain reads and writes either work or name the file at fault. */
        if (done <= 0)
            return copy_through_memory(copy, size);
        start_writeback(copy->to, copy->to_offset, (uint64_t)done);
        if (!advance(copy, (uint64_t)done))
            return false;
        size -= (uint64_t)done;
    }
    return true;
}

/* How far the next data or hole is, at most `size`; `fallback` where that cannot be told. */
static uint64_t distance_to(const struct copy *copy, int whence, uint64_t size, uint64_t fallback)
{
    off_t at = (off_t)copy->from_offset, found = lseek(copy->from.fd, at, whence);
    if (found >= at)
        return min_u64((uint64_t)(found - at), size);
    struct stat status;
    bool hole_to_the_end = whence == SEEK_DATA && errno == ENXIO &&
                           fstat(copy->from.fd, &status) == 0 &&
                           (uint64_t)status.st_size >= copy->from_offset + size;
    return hole_to_the_end ? size : fallback;
}

static bool copy_sparsely(struct copy *copy, uint64_t size)
{
    while (size >= SMALL_RANGE) {
        uint64_t hole = distance_to(copy, SEEK_DATA, size, 0);
        if (!advance(copy, hole))
            return false;
        size -= hole;
        uint64_t data = distance_to(copy, SEEK_HOLE, size, size);
        data = data ? data : size;
        if (!copy_bytes(copy, data))
            return false;
        size -= data;
    }
    return copy_bytes(copy, size);
}

bool copy_range(struct file from, uint64_t from_offset, struct file to, uint64_t to_offset,
                uint64_t size)
{
    struct copy copy = {from, to, from_offset, to_offset};
    if (size >= SMALL_RANGE && from_offset % CLONE_BLOCK == to_offset % CLONE_BLOCK) {
        uint64_t head = -from_offset % CLONE_BLOCK;
        uint64_t blocks = (size - head) / CLONE_BLOCK * CLONE_BLOCK;
        if (sys_clone_range(from.fd, from_offset + head, to.fd, to_offset + head, blocks) == 0)
            return copy_bytes(&copy, head) && advance(&copy, blocks) &&
                   copy_bytes(&copy, size - head - blocks);
    }
    return copy_sparsely(&copy, size);
}

/* Whether errno says that this user or filesystem cannot do it, as opposed to a fault. */
static bool is_out_of_reach(void)
{
    return errno == EPERM || errno == EACCES || errno == ENOTSUP || errno == ENOSYS ||
           errno == EINVAL;
}

static bool copy_owner(const struct stat *wanted, struct file from, struct file to)
{
    struct stat status;
    if (!file_stat(to, &status))
        return false;
    if ((status.st_uid == wanted->st_uid && status.st_gid == wanted->st_gid) ||
        sys_fchown(to.fd, wanted->st_uid, wanted->st_gid) == 0)
        return true;
    if (!is_out_of_reach())
        return FAIL_ERRNO("cannot set the owner of %s", to.path);
    bool group_kept = sys_fchown(to.fd, (uid_t)-1, wanted->st_gid) == 0;
    notice("%s: you may not give files away, so the new one has your user%s", from.path,
           group_kept ? "" : " and group");
    return true;
}

/* Filesystems without them answer with anything from ENOTSUP to, in rclone's case, EIO. */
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

static bool set_xattr(void *context, const char *name, const char *value, size_t size)
{
    const struct copy *copy = context;
    if (sys_fsetxattr(copy->to.fd, name, value, size) == 0)
        return true;
    if (!is_out_of_reach())
        return FAIL_ERRNO("cannot copy the attribute %s of %s", name, copy->from.path);
    notice("%s: cannot keep the attribute %s: %s", copy->from.path, name, strerror(errno));
    return true;
}

static bool copy_xattrs(struct file from, struct file to)
{
    /* The new file may have inherited an ACL from its folder that the old one lacks. */
    if (has_xattrs(to) && fremovexattr(to.fd, "system.posix_acl_access") != 0 && errno != ENODATA &&
        !is_out_of_reach())
        return FAIL_ERRNO("cannot set the ACL of %s", to.path);
    return !has_xattrs(from) || for_each_xattr(from, set_xattr, &(struct copy){from, to});
}

bool copy_attributes(struct file from, struct file to)
{
    struct stat status;
    return file_stat(from, &status) && copy_owner(&status, from, to) && copy_xattrs(from, to) &&
           (sys_fchmod(to.fd, status.st_mode & 07777) == 0 || is_out_of_reach() ||
            FAIL_ERRNO("cannot set the mode of %s", to.path));
}

bool copy_file(const char *from, const char *to, bool preserve)
{
    AUTO_CLOSE struct file in = NO_FILE;
    AUTO_CLOSE struct file out = NO_FILE;
    struct stat status;
    if (!file_open_regular(&in, from, &status) ||
        !file_open(&out, to, O_WRONLY | O_CREAT | O_EXCL, (status.st_mode & 0777) | 0600) ||
        !file_resize(out, (uint64_t)status.st_size) ||
        !copy_range(in, 0, out, 0, (uint64_t)status.st_size))
        return false;
    if (preserve && !copy_attributes(in, out))
        return false;
    if (preserve && sys_set_mtime(out.fd, status.st_mtim) != 0 && !is_out_of_reach())
        return FAIL_ERRNO("cannot set the time of %s", to);
    return file_sync(out);
}

bool link_or_copy(const char *from, const char *to)
{
    return sys_link(from, to) == 0 || copy_file(from, to, true);
}
