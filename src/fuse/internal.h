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

struct session {
    struct vfs *vfs;
    struct session_options options;
    struct fuse_session *fuse;
    struct mount_entry mount;
    bool direct_io_can_map; /* without that, direct I/O would break shared mappings */

    pthread_t server;
    pthread_rwlock_t device_lock; /* held shared by other threads to use the device */
    atomic_bool stopping, ended;
    _Atomic int64_t last_reply;
    atomic_bool lingering;
    atomic_uint notifiers; /* threads that still owe a reply */
};

extern const struct fuse_lowlevel_ops operations;

/* compat.c: all that differs between releases of libfuse. */
void compat_prepare(struct session *session);
void compat_negotiate(struct session *session, struct fuse_conn_info *connection);
int compat_loop(struct session *session);

/* linger.c: after a reply, waits awake for a moment if another request is likely. */
void linger(struct session *session);

/* notify.c: makes the kernel drop its cache of the changed files, and only then replies. */
void notify_then_reply(struct session *session, struct vfs_changes changes, fuse_req_t request,
                       int code);

/* splice.c: replying to a read with a file's pages instead of a copy of them. */
bool splice_take_range(struct read_sink *sink, struct file file, uint64_t offset, size_t size);
void splice_reply(fuse_req_t request, size_t size);
void splice_cancel(void);
