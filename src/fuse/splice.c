/*
 * libfuse could splice straight from the file, but it passes a short read on as the end of the
 * file. Going through a pipe of our own moves only page references, and leaves a moment to check
 * that the source is intact before anything is sent.
 */
#include "fuse/internal.h"

#include <unistd.h>

/* Below this, two more system calls cost more than a copy. */
#define SPLICE_WORTHWHILE (32 * KIB)
#define PIPE_SIZE (2 * VFS_BLOCK_SIZE)

static _Thread_local int ends[2] = {-1, -1};
static pthread_key_t closer;
static bool has_closer;

void splice_cancel(void)
{
    if (ends[0] < 0)
        return;
    close(ends[0]);
    close(ends[1]);
    ends[0] = ends[1] = -1;
}

static void close_at_thread_exit(void *unused)
{
    splice_cancel();
}

static void create_closer(void)
{
    has_closer = pthread_key_create(&closer, close_at_thread_exit) == 0;
}

static bool open_pipe(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (ends[0] >= 0)
        return true;
    pthread_once(&once, create_closer);
    if (!has_closer || pthread_setspecific(closer, ends) != 0)
        return false;
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0)
        return false;
    return fcntl(ends[0], F_SETPIPE_SZ, (int)PIPE_SIZE) >= 0;
}

static bool fill_pipe(struct file file, uint64_t offset, size_t size)
{
    loff_t at = (loff_t)offset;
    while (size) {
        ssize_t moved = splice(file.fd, &at, ends[1], NULL, size, SPLICE_F_NONBLOCK);
        if (moved <= 0)
            return false;
        size -= (size_t)moved;
    }
    return true;
}

bool splice_take_range(struct read_sink *sink, struct file file, uint64_t offset, size_t size)
{
    if (size < SPLICE_WORTHWHILE)
        return false;
    if (open_pipe() && fill_pipe(file, offset, size))
        return true;
    splice_cancel();
    return false;
}

void splice_reply(fuse_req_t request, size_t size)
{
    struct fuse_bufvec data = FUSE_BUFVEC_INIT(size);
    data.buf[0].flags = FUSE_BUF_IS_FD | FUSE_BUF_FD_RETRY;
    data.buf[0].fd = ends[0];
    /* What is left in the pipe must never become a part of the next reply. */
    if (fuse_reply_data(request, &data, 0) != 0 || data.idx != data.count)
        splice_cancel();
}
