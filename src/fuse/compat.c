#include "fuse/internal.h"

#include <linux/fuse.h>
#include <sys/uio.h>
#include <unistd.h>

#ifdef HAVE_FUSE_CUSTOM_IO
static ssize_t splice_out(int from, off_t *from_offset, int to, off_t *to_offset, size_t size,
                          unsigned flags, void *context)
{
    return splice(from, from_offset, to, to_offset, size, flags);
}
#endif

#if defined(FUSE_CAP_DIRECT_IO_ALLOW_MMAP)

/*
 * A libfuse 3.18 that was built without statx, as conda-forge's is, never answers that request, and
 * `stat` hangs. An unknown request gets ENOSYS, after which the kernel asks for plain attributes.
 */
enum { OPCODE_UNKNOWN = 0, OPCODE_STATX = 52 };

static ssize_t read_request(int fd, void *data, size_t size, void *context)
{
    ssize_t got = read(fd, data, size);
    struct fuse_in_header *header = data;
    if (got >= (ssize_t)sizeof *header && header->opcode == OPCODE_STATX)
        header->opcode = OPCODE_UNKNOWN;
    return got;
}

static ssize_t write_reply(int fd, struct iovec *parts, int count, void *context)
{
    return writev(fd, parts, count);
}

void compat_prepare(struct session *session)
{
    static const struct fuse_custom_io io = {
        .read = read_request, .writev = write_reply, .splice_send = splice_out};
    fuse_session_custom_io(session->fuse, &io, fuse_session_fd(session->fuse));
}

void compat_negotiate(struct session *session, struct fuse_conn_info *connection)
{
    session->direct_io_can_map = connection->capable & FUSE_CAP_DIRECT_IO_ALLOW_MMAP;
    connection->want |= connection->capable & FUSE_CAP_DIRECT_IO_ALLOW_MMAP;
}

#elif defined(HAVE_FUSE_CUSTOM_IO)

/* These releases do not know the kernel's flag, so it is added to their INIT reply in passing. */

#define ALLOW_MMAP_IN_FLAGS2 (1u << (36 - 32))

static _Thread_local bool answering_init;

static ssize_t read_request(int fd, void *data, size_t size, void *context)
{
    struct session *session = context;
    ssize_t got = read(fd, data, size);
    const struct fuse_in_header *header = data;
    const struct fuse_init_in *init = (const void *)(header + 1);
    answering_init = got >= (ssize_t)(sizeof *header + sizeof *init) && header->opcode == FUSE_INIT;
    if (answering_init)
        session->direct_io_can_map =
            init->flags & FUSE_INIT_EXT && init->flags2 & ALLOW_MMAP_IN_FLAGS2;
    return got;
}

static ssize_t write_reply(int fd, struct iovec *parts, int count, void *context)
{
    struct session *session = context;
    if (answering_init && session->direct_io_can_map && count == 2 &&
        parts[1].iov_len == sizeof(struct fuse_init_out)) {
        struct fuse_init_out *init = parts[1].iov_base;
        init->flags |= FUSE_INIT_EXT;
        init->flags2 |= ALLOW_MMAP_IN_FLAGS2;
    }
    return writev(fd, parts, count);
}

void compat_prepare(struct session *session)
{
    static const struct fuse_custom_io io = {
        .read = read_request, .writev = write_reply, .splice_send = splice_out};
    /* If this fails, files just stay in the page cache. */
    fuse_session_custom_io(session->fuse, &io, fuse_session_fd(session->fuse));
}

void compat_negotiate(struct session *session, struct fuse_conn_info *connection)
{
}

#else

void compat_prepare(struct session *session)
{
}

void compat_negotiate(struct session *session, struct fuse_conn_info *connection)
{
}

#endif

int compat_loop(struct session *session)
{
    /* Edits wait during a commit, each in a thread, and reads must still find one. */
    enum { MAX_THREADS = 256, IDLE_THREADS = 16 };
    if (session->options.single_thread)
        return fuse_session_loop(session->fuse);
#ifdef HAVE_FUSE_LOOP_CFG
    struct fuse_loop_config *config = fuse_loop_cfg_create();
    if (!config)
        return -ENOMEM;
    fuse_loop_cfg_set_max_threads(config, MAX_THREADS);
    fuse_loop_cfg_set_idle_threads(config, IDLE_THREADS);
    int result = fuse_session_loop_mt(session->fuse, config);
    fuse_loop_cfg_destroy(config);
    return result;
#else
    struct fuse_loop_config config = {.max_idle_threads = IDLE_THREADS};
    return fuse_session_loop_mt(session->fuse, &config);
#endif
}
