/* What the files of the FUSE layer share. */
#pragma once

/* 3.12 added the thread limit to the loop's API. Older releases have no limit. */
#ifdef HAVE_FUSE_LOOP_CFG
#define FUSE_USE_VERSION 312
#else
#define FUSE_USE_VERSION 35
#endif
#include <fuse_lowlevel.h>

#include "fuse/session.h"

/* A file that the kernel reads by itself, in place of an inode. */
struct backing {
    vfs_id id;
    int number; /* 0 if the kernel would not have it */
    unsigned opens;
};

struct session {
    struct vfs *vfs;
    struct session_options options;
    struct fuse_session *fuse;
    struct mount_entry mount;
    bool direct_io_can_map; /* without that, direct I/O would break shared mappings */

    bool can_pass_through;
    uint32_t stack_depth;
    pthread_mutex_t backings_lock;
    VEC(struct backing) backings;

    pthread_t server;
    pthread_rwlock_t device_lock; /* held shared by other threads to use the device */
    atomic_bool stopping, ended;
    _Atomic int64_t last_reply;
    atomic_bool lingering;
    atomic_uint notifiers; /* threads that still owe a reply */
};

extern const struct fuse_lowlevel_ops operations;

/* attach.c: -o nosymfollow, for a mount that is in place. */
MUST_CHECK bool attach_forbid_symlinks(const char *point);
/* Lets the kernel read this mount ahead by whole requests. Only root can, and it is optional. */
void attach_widen_read_ahead(const struct mount_entry *mount);
/* The levels that passing reads through to `source` takes. The kernel has two for a whole stack. */
uint32_t attach_stack_depth(const char *source);

/* compat.c: all that differs between releases of libfuse. */
void compat_prepare(struct session *session);
/* Makes the reply to this thread's OPEN point the kernel at a backing file, unless it is 0. */
void compat_pass_through(int backing_number);
int compat_loop(struct session *session);

/* linger.c: after a reply, waits awake for a moment if another request is likely. */
void linger(struct session *session);

/* notify.c: makes the kernel drop its cache of the changed files, and only then replies. */
void notify_then_reply(struct session *session, struct vfs_changes changes, fuse_req_t request,
                       int code);

/* passthrough.c: for each open of an inode that is all of the file `fd`, and for its release. */
MUST_CHECK bool passthrough_open(struct session *session, vfs_id id, int fd, int *number);
void passthrough_close(struct session *session, vfs_id id);

/* splice.c: replying to a read with a file's pages instead of a copy of them. */
bool splice_take_range(struct read_sink *sink, struct file file, uint64_t offset, size_t size);
void splice_reply(fuse_req_t request, size_t size);
void splice_cancel(void);
