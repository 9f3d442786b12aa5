/* What a mount needs from the kernel that libfuse has no option for. */
#include "fuse/internal.h"

#include <linux/magic.h>
#include <linux/mount.h>
#include <stdio.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

bool attach_forbid_symlinks(const char *point)
{
    struct mount_attr attributes = {.attr_set = MOUNT_ATTR_NOSYMFOLLOW};
    if (syscall(SYS_mount_setattr, AT_FDCWD, point, 0, &attributes, sizeof attributes) != 0)
        return FAIL_ERRNO("cannot apply -o nosymfollow, which takes root and Linux 5.14");
    return true;
}

void attach_widen_read_ahead(const struct mount_entry *mount)
{
    char path[PATH_MAX];
    if (!path_format(path, "/sys/class/bdi/%u:%u/read_ahead_kb", mount->major, mount->minor))
        return;
    FILE *setting = fopen(path, "we");
    if (!setting)
        return;
    fprintf(setting, "%" PRIu64 "\n", VFS_BLOCK_SIZE / KIB);
    fclose(setting);
}

uint32_t attach_stack_depth(const char *source)
{
    struct statfs status;
    if (statfs(source, &status) != 0)
        return 1;
    bool is_stacked =
        status.f_type == OVERLAYFS_SUPER_MAGIC || status.f_type == ECRYPTFS_SUPER_MAGIC;
    return is_stacked ? 2 : 1;
}
