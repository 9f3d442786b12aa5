/*
 * A workspace as a filesystem: node ids, attributes and handles. It takes the locks, and it knows
 * nothing of libfuse. A failure's code is the errno for the caller.
 */
#pragma once

#include <sys/queue.h>
#include <sys/statvfs.h>

#include "vfs/habits.h"
#include "vfs/janitor.h"
#include "vfs/read_ahead.h"
#include "workspace/files.h"

typedef uint64_t vfs_id;
#define VFS_ROOT ((vfs_id)1)

/* The size of a request that splice handles best, and so what stat advises. */
#define VFS_BLOCK_SIZE (512 * KIB)

struct vfs_entry {
    vfs_id id; /* counts as one lookup, until vfs_forget() */
    struct stat attributes;
    bool volatile_name;       /* the name can come to mean another file at any time */
    bool volatile_attributes; /* they can change without the kernel's doing */
};

/* Files that a call has changed behind the kernel's back; 0 for none. Tell it, then reply. */
struct vfs_changes {
    vfs_id ids[2];
};

struct handle {
    struct node *node;      /* a real file, */
    struct view_file *view; /* or else a view */
    bool writing;
    struct writer writer; /* if it is writing */
    atomic_bool written_since_import;
    atomic_bool write_failed; /* and the kernel may have kept the bytes in its cache */
    atomic_bool flushed;      /* a close has come since the last write */

    struct reading reading;
    struct expr *fixed; /* held: what a real file had at the open, if that can never change */
    struct read_ahead ahead;
    LIST_ENTRY(handle) link;
};

/* A removed view is hidden from the thread that removed it, for a moment. See views_remove(). */
struct whiteout {
    uint64_t key;
    int64_t until;
};

struct views {
    pthread_mutex_t registry_lock;
    void *registry;
    struct whiteout whiteouts[64];
    size_t next_whiteout;

    pthread_mutex_t snapshot_lock; /* taken after the gate, and before the lock */
    struct snapshot *snapshot;
    uint64_t companions_stamp; /* see companion_check_version() */
};

struct vfs {
    struct workspace *ws;
    struct draft *draft; /* the workspace's */
    uid_t owner;
    gid_t group;
    bool has_umask;
    mode_t umask;
    char mountpoint[PATH_MAX];

    struct views views;
    VEC(struct stand_in *) stand_ins; /* they need the lock */
    struct habits habits;
    struct janitor janitor; /* whoever serves the kernel starts and stops it */
    pthread_mutex_t handles_lock;
    LIST_HEAD(, handle) handles;
};

enum {
    VFS_SET_MODE = 1,
    VFS_SET_SIZE = 2,
    VFS_SET_MTIME = 4,
    VFS_TOUCH = 8, /* the times are set to now, as by `touch` */
};

void vfs_init(struct vfs *vfs, struct workspace *ws);
/* Open handles are not released, so that the journal goes on saying that they were open. */
void vfs_free(struct vfs *vfs);
/* Lets go of what may be holding on to files that a commit has replaced. */
void vfs_drop_caches(struct vfs *vfs);

struct stat vfs_attributes(const struct vfs *vfs, uint64_t number, mode_t mode);
void vfs_set_size_and_time(struct stat *attributes, uint64_t size, int64_t mtime);

static inline vfs_id vfs_id_of(const struct vfs *vfs, const struct node *node)
{
    return node == vfs->draft->tree.root ? VFS_ROOT : (uintptr_t)node;
}

MUST_CHECK bool vfs_lookup(struct vfs *vfs, vfs_id folder, const char *name,
                           struct vfs_entry *entry);
void vfs_forget(struct vfs *vfs, vfs_id id, uint64_t lookups);
MUST_CHECK bool vfs_get_attributes(struct vfs *vfs, vfs_id id, struct vfs_entry *entry);
MUST_CHECK bool vfs_set_attributes(struct vfs *vfs, vfs_id id, const struct stat *wanted,
                                   unsigned which);
MUST_CHECK bool vfs_read_link(struct vfs *vfs, vfs_id id, PATH_OUT(target));
void vfs_statfs(struct vfs *vfs, struct statvfs *status);

/*
 * Lists a folder from `cookie` on, until `add` says that it is full. With `looking_up`, each entry
 * that is added and has an id counts as a lookup.
 */
typedef bool vfs_lister(void *context, const char *name, const struct vfs_entry *entry,
                        uint64_t next_cookie);
MUST_CHECK bool vfs_list(struct vfs *vfs, vfs_id folder, uint64_t cookie, bool looking_up,
                         vfs_lister *add, void *context);

/* Makes a file or a folder, as `mode` says, or with a `target` a symlink. */
MUST_CHECK bool vfs_make(struct vfs *vfs, vfs_id folder, const char *name, mode_t mode,
                         const char *target, struct vfs_entry *entry);
MUST_CHECK bool vfs_remove(struct vfs *vfs, vfs_id folder, const char *name);
MUST_CHECK bool vfs_rename(struct vfs *vfs, vfs_id folder, const char *name, vfs_id new_folder,
                           const char *new_name, bool replace, struct vfs_changes *changes);
MUST_CHECK bool vfs_sync(struct vfs *vfs, vfs_id id, struct vfs_changes *changes);

/* Makes a file and opens it, so that no commit comes between the two. */
MUST_CHECK struct handle *vfs_create(struct vfs *vfs, vfs_id folder, const char *name, mode_t mode,
                                     int flags, struct vfs_entry *entry);
MUST_CHECK struct handle *vfs_open(struct vfs *vfs, vfs_id id, int flags, uint64_t *size);
void vfs_release(struct vfs *vfs, struct handle *handle, struct vfs_changes *changes);
/* After an unmount: releases the handles whose close was seen, but whose release never came. */
void vfs_release_closed(struct vfs *vfs);

/* The descriptor of a file on disk that has exactly the handle's bytes, or -1. */
int vfs_whole_file(const struct handle *handle);
/* Whether what it holds, or how the caller reads, calls for that. Ask once, at the open. */
bool vfs_wants_page_cache(struct vfs *vfs, struct handle *handle, uint64_t size);

MUST_CHECK bool vfs_read(struct vfs *vfs, struct handle *handle, uint64_t offset, size_t size,
                         struct read_sink *sink);
enum {
    VFS_FROM_MAPPING = 1,
    VFS_SYNCHRONOUS = 2, /* as O_DSYNC asks */
};
MUST_CHECK bool vfs_write(struct vfs *vfs, struct handle *handle, const void *data, size_t size,
                          uint64_t offset, unsigned how);
/* As copy_file_range(2). Shortens `*size`. Fails with ENOTSUP if it takes reads and writes. */
MUST_CHECK bool vfs_copy(struct vfs *vfs, struct handle *from, uint64_t from_offset,
                         struct handle *to, uint64_t to_offset, uint64_t *size);
MUST_CHECK bool vfs_allocate(struct vfs *vfs, struct handle *handle, uint64_t offset, uint64_t size,
                             bool keep_size);
MUST_CHECK bool vfs_flush(struct vfs *vfs, struct handle *handle, struct vfs_changes *changes);
