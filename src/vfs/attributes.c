/* The parts of a `struct stat` that real files and views have in common. */
#include "base/clock.h"
#include "vfs/vfs.h"

/* With a umask, everyone may do what the owner may, but for what it withholds. */
static mode_t shown_mode(const struct vfs *vfs, mode_t mode)
{
    if (!vfs->has_umask)
        return mode;
    mode_t owners = mode & S_IRWXU;
    return (mode | owners >> 3 | owners >> 6) & ~(vfs->umask & 0777);
}

struct stat vfs_attributes(const struct vfs *vfs, uint64_t number, mode_t mode)
{
    return (struct stat){.st_ino = number,
                         .st_mode = shown_mode(vfs, mode),
                         /* For a folder, 1 tells `find` that subfolders are not counted. */
                         .st_nlink = 1,
                         .st_uid = vfs->owner,
                         .st_gid = vfs->group,
                         .st_blksize = S_ISREG(mode) ? VFS_BLOCK_SIZE : 4 * KIB};
}

void vfs_set_size_and_time(struct stat *attributes, uint64_t size, int64_t mtime)
{
    attributes->st_size = (off_t)size;
    attributes->st_blocks = (blkcnt_t)div_round_up(size, 512);
    attributes->st_atim = attributes->st_mtim = attributes->st_ctim = time_to_spec(mtime);
}
