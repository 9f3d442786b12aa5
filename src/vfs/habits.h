/*
 * Guessing how a program will read a large file. Small reads are fast only through the page cache,
 * and large ones only without it. That is fixed at the open, so the program's last file decides.
 */
#pragma once

#include <stdatomic.h>

#include "base/util.h"

/* Below this, the round trip of each read costs more than a copy into the page cache. */
#define SMALL_READ (48 * KIB)

/* A wrong guess only costs time, so programs may share an entry, and no lock is needed. */
struct habit {
    _Atomic uint64_t program;
    atomic_bool reads_small;
    _Atomic int64_t known_until;
    atomic_uint opens;
};

/* All zeros knows nothing. */
struct habits {
    struct habit entries[32];
};

/* What one open file has shown so far. All zeros is one that is not watched. */
struct reading {
    struct habit *habit;
    bool is_cached; /* so only the kernel's first request says something of the program's */
    bool is_guess;
    _Atomic uint64_t requests, bytes;
};

/* Starts watching a file that the caller opens. Says whether it should use the page cache. */
bool habits_begin(struct habits *habits, struct reading *reading, uint64_t size);
void habits_note_read(struct reading *reading, size_t size);
