/* A mount, from the mount call to the moment the kernel lets go. No libfuse type shows here. */
#pragma once

#include "base/mounts.h"
#include "vfs/vfs.h"

enum cache_policy { CACHE_BY_SIZE, CACHE_ALWAYS, CACHE_NEVER };

struct session_options {
    const char *source;          /* what the mount table shows */
    string_list libfuse_options; /* each one NAME or NAME=VALUE */
    bool single_thread, debug, follows_no_symlinks;
    enum cache_policy cache;
    uint64_t max_read;               /* 0 for no limit */
    void (*on_ready)(void *context); /* the kernel has been answered */
    void *context;
};

enum session_end {
    SESSION_UNMOUNTED, /* so every file has been closed, whatever the kernel got round to saying */
    SESSION_STOPPED,   /* by session_stop(); files may still be open */
    SESSION_ABORTED,   /* the connection broke with the mount still in place */
};

struct session;

const char *session_library_version(void);

MUST_CHECK struct session *session_mount(struct vfs *vfs, const struct session_options *options);
const struct mount_entry *session_mount_entry(const struct session *session);

/* Serves until the mount ends, then takes it out of the mount table if it is still there. */
enum session_end session_serve(struct session *session);
/* From any other thread. Returns once serving has ended. */
void session_stop(struct session *session);
/* Instead of serving: takes the mount down again. */
void session_abandon(struct session *session);
void session_free(struct session *session);

/* Makes the kernel forget the names that stfs changed. Never from a request, or under a lock. */
void session_announce_changes(struct session *session);
