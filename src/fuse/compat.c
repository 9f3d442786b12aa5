#include "fuse/internal.h"

#ifdef HAVE_FUSE_CUSTOM_IO

/*
 * From 3.14 on, libfuse lets its messages be seen in passing. That gives every such release the
 * kernel's newer features in one way, whether or not it knows of them.
 */

#include <linux/fuse.h>
#include <sys/uio.h>
#include <unistd.h>

/* The kernel's protocol, which older headers lack. */
enum {
    FLAGS2_DIRECT_IO_ALLOW_MMAP = 1 << (36 - 32),
    FLAGS2_PASSTHROUGH = 1 << (37 - 32),
    OPEN_PASSTHROUGH = 1 << 7,
    OPCODE_UNKNOWN = 0,
    OPCODE_STATX = 52,
};

static _Thread_local uint32_t opcode, backing;

static ssize_t read_request(int fd, void *data, size_t size, void *context)
{
    struct session *session = context;
    ssize_t got = read(fd, data, size);
    struct fuse_in_header *header = data;
    const struct fuse_init_in *init = (const void *)(header + 1);
    opcode = got >= (ssize_t)sizeof *header ? header->opcode : OPCODE_UNKNOWN;
    backing = 0;
    /* A libfuse 3.18 built without statx never answers it. An unknown request gets ENOSYS. */
    if (opcode == OPCODE_STATX)
        header->opcode = OPCODE_UNKNOWN;
    if (opcode == FUSE_INIT && got >= (ssize_t)(sizeof *header + sizeof *init) &&
        init->flags & FUSE_INIT_EXT) {
        session->direct_io_can_map = init->flags2 & FLAGS2_DIRECT_IO_ALLOW_MMAP;
        session->can_pass_through = init->flags2 & FLAGS2_PASSTHROUGH && geteuid() == 0;
    }
    return got;
}

static void amend_init(const struct session *session, struct fuse_init_out *init)
{
    uint32_t added = (session->direct_io_can_map ? FLAGS2_DIRECT_IO_ALLOW_MMAP : 0u) |
                     (session->can_pass_through ? FLAGS2_PASSTHROUGH : 0u);
    init->flags |= added ? FUSE_INIT_EXT : 0;
    init->flags2 |= added;
    /* The kernel takes the smaller of this and the mount's own setting. */
    init->max_readahead = VFS_BLOCK_SIZE;
    if (session->can_pass_through)
        memcpy((char *)init + offsetof(struct fuse_init_out, flags2) + sizeof init->flags2,
               &session->stack_depth, sizeof session->stack_depth);
}

static void amend_open(struct fuse_open_out *open)
{
    open->open_flags = OPEN_PASSTHROUGH;
    memcpy((char *)open + offsetof(struct fuse_open_out, open_flags) + sizeof open->open_flags,
           &backing, sizeof backing);
}

static ssize_t write_reply(int fd, struct iovec *parts, int count, void *context)
{
    size_t size = count == 2 ? parts[1].iov_len : 0;
    if (opcode == FUSE_INIT && size == sizeof(struct fuse_init_out))
        amend_init(context, parts[1].iov_base);
    else if (opcode == FUSE_OPEN && backing && size == sizeof(struct fuse_open_out))
        amend_open(parts[1].iov_base);
    return writev(fd, parts, count);
}

static ssize_t splice_out(int from, off_t *from_offset, int to, off_t *to_offset, size_t size,
                          unsigned flags, void *context)
{
    return splice(from, from_offset, to, to_offset, size, flags);
}

void compat_prepare(struct session *session)
{
    static const struct fuse_custom_io io = {
        .read = read_request, .writev = write_reply, .splice_send = splice_out};
    /* If this fails, files just go through the page cache. */
    fuse_session_custom_io(session->fuse, &io, fuse_session_fd(session->fuse));
}

void compat_pass_through(int backing_number)
{
    backing = (uint32_t)backing_number;
}

#else

void compat_prepare(struct session *session)
{
}

void compat_pass_through(int backing_number)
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
