/* The tests' side of base/sys.h: faults on demand, other filesystems, and a record of changes. */
#pragma once

#include "base/util.h"

enum failure {
    NO_FAILURE,
    IO_ERROR,      /* any call fails with EIO */
    DISK_FULL,     /* a call that needs room fails with ENOSPC */
    SHORT_WRITE,   /* a write takes half of its bytes */
    TORN_WRITE,    /* likewise, and the next write fails with ENOSPC */
    LOST_REPLY,    /* a change of names is made but reported as EIO, as happens on NFS */
    OUT_OF_MEMORY, /* an allocation fails */
};

struct injection {
    const char *name;
    enum failure failure;
    bool lasting; /* every later call of that kind fails too */
};

enum filesystem {
    ORDINARY,     /* no clones */
    CLONING,      /* emulated by copying */
    BARE,         /* no hard links, clones, copy_file_range, xattrs or RENAME_NOREPLACE */
    COARSE_CLOCK, /* whatever is written gets FIXED_TIME */
};

enum { FIXED_TIME = 1700000000 };

extern struct seam {
    enum filesystem filesystem;
    unsigned boot;     /* change it to restart the machine */
    struct tape *tape; /* if set, takes down every change */
    size_t clones;
    bool struck_staged_data; /* the injection failed the opening or syncing of a data file */
} seam;

void seam_reset(void);
/* Fails the `nth` call, counted from 0, of those that can fail in this way. */
void seam_arm(struct injection injection, size_t nth);
/* Returns whether there was such a call. */
bool seam_disarm(void);
