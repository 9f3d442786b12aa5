#include "swap/lease.h"

#include <signal.h>
#include <sys/statfs.h>

#include "base/clock.h"

/* The kernel lets go of a closed file a moment after the close. */
#define PATIENCE (100 * MILLISECOND)

/*
 * These are local, and map the very file that was opened. One that is stacked on another, such as
 * overlayfs, maps the file below, of which a lease on its own file knows nothing.
 */
bool lease_is_conclusive(struct file file)
{
    static const uint32_t local_kinds[] = {
        0xEF53 /* ext4 */,      0x58465342 /* XFS */,   0x9123683E /* btrfs */,
        0xF2F52010 /* F2FS */,  0x2FC12FC1 /* ZFS */,   0xCA451A4E /* bcachefs */,
        0x01021994 /* tmpfs */, 0x2011BAB0 /* exFAT */, 0x4D44 /* FAT */,
        0x7366746E /* ntfs3 */,
    };
    struct statfs filesystem;
    if (fstatfs(file.fd, &filesystem) != 0)
        return false;
    for (size_t i = 0; i < COUNT_OF(local_kinds); i++)
        if ((uint32_t)filesystem.f_type == local_kinds[i])
            return true;
    return false;
}

bool lease_take(struct file file)
{
    /* A signal announces each opener. SIGIO would end the process, while SIGURG is ignored. */
    if (fcntl(file.fd, F_SETSIG, SIGURG) != 0)
        return FAIL_ERRNO("cannot take a lease on %s", file.path);
    int64_t deadline = clock_steady() + PATIENCE;
    while (fcntl(file.fd, F_SETLEASE, F_WRLCK) != 0) {
        if (errno == EACCES)
            return FAIL(EACCES, "only the owner of %s can tell whether it is in use", file.path);
        if (errno != EAGAIN)
            return FAIL_ERRNO("cannot tell whether %s is in use", file.path);
        if (clock_steady() > deadline)
            return FAIL(EBUSY, "another process has %s open or mapped", file.path);
        clock_sleep(2 * MILLISECOND);
    }
    return true;
}

void lease_end(struct file file)
{
    /* This fails only where there is no lease. */
    fcntl(file.fd, F_SETLEASE, F_UNLCK);
}
