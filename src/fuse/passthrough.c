/*
 * Letting the kernel read an unchanged file of .as/model straight from disk. That takes Linux 6.9
 * and CAP_SYS_ADMIN; without either, such a file is served like any other.
 */
#include "fuse/internal.h"

#include <sys/ioctl.h>

/* The kernel's interface, which older headers lack. */
struct backing_map {
    int32_t fd;
    uint32_t flags;
    uint64_t padding;
};
#define OPEN_BACKING _IOW(229, 1, struct backing_map)
#define CLOSE_BACKING _IOW(229, 2, uint32_t)

static struct backing *find(struct session *session, vfs_id id)
{
    VEC_EACH (backing, &session->backings)
        if (backing->id == id)
            return backing;
    return NULL;
}

static struct backing *add(struct session *session, vfs_id id, int fd)
{
    if (!VEC_RESERVE(&session->backings, 1))
        return NULL;
    int number = 0;
    if (session->can_pass_through)
        number = ioctl(fuse_session_fd(session->fuse), OPEN_BACKING, &(struct backing_map){fd});
    session->backings.items[session->backings.count] =
        (struct backing){id, number > 0 ? number : 0};
    return &session->backings.items[session->backings.count++];
}

/* The kernel insists that all who have an inode open at once read it in the same way. */
bool passthrough_open(struct session *session, vfs_id id, int fd, int *number)
{
    pthread_mutex_lock(&session->backings_lock);
    struct backing *backing = find(session, id);
    if (!backing)
        backing = add(session, id, fd);
    if (backing) {
        backing->opens++;
        *number = backing->number;
    }
    pthread_mutex_unlock(&session->backings_lock);
    return backing;
}

void passthrough_close(struct session *session, vfs_id id)
{
    pthread_mutex_lock(&session->backings_lock);
    struct backing *backing = find(session, id);
    if (backing && !--backing->opens) {
        /* If this fails, the kernel lets go of the file at the unmount. */
        if (backing->number)
            ioctl(fuse_session_fd(session->fuse), CLOSE_BACKING, &backing->number);
        *backing = session->backings.items[--session->backings.count];
    }
    pthread_mutex_unlock(&session->backings_lock);
}
