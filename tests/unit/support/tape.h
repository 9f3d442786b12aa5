/*
 * Every change to the working folder, in order, from which any crash can be played back.
 *
 * It promises no more than POSIX does. A file's bytes, size and time are safe once that file has
 * been synced, and a name once its folder has. Until then each change can be lost on its own,
 * whatever came before or after it, and a write can be torn. Only a rename is all or nothing.
 */
#pragma once

#include <sys/stat.h>

#include "base/buf.h"
#include "base/path.h"

struct inode {
    mode_t type;
    ino_t number; /* of the real file that stands for it now */
    uint64_t size;
    const char *target;
};

enum event_kind { EVENT_CHANGE, EVENT_NAMES, EVENT_SYNC };

struct event {
    enum event_kind kind;
    size_t inode; /* the file or folder whose sync makes it safe */
    struct timespec mtime;

    const char *bytes;
    uint64_t offset, length, size;
    bool resizes;

    const char *from, *to; /* the name that goes and the name that comes; either may be NULL */
    size_t named;

    const char *synced_path;
    bool skipped; /* play it back as if the sync had not been made */
};

struct tape {
    VEC(struct inode) inodes; /* the first is the working folder */
    VEC(struct event) events;
    size_t settled; /* the events that describe what was there at the start */
    unsigned boot;
    struct arena arena;
};

/* Starts from the working folder as it is, all of it safe. */
void tape_begin(struct tape *tape);
/* Starts from the first `count` events of `earlier`, which must outlive it. */
void tape_branch(struct tape *tape, const struct tape *earlier, size_t count);
void tape_free(struct tape *tape);

/* For the seam, after the call has succeeded. `tape` may be NULL. */
void tape_note_change(struct tape *tape, int fd, uint64_t offset, uint64_t length);
void tape_note_names(struct tape *tape, const char *from, const char *to, bool created);
void tape_note_sync(struct tape *tape, int fd);

/* Leaves errno alone. */
void path_of_descriptor(PATH_OUT(path), int fd);
