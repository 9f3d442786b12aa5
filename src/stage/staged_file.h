/*
 * A staged file is one sparse data file of the stage, with the map of what it holds. A byte is its
 * own if it lies at or past `limit`, or if its block is in `blocks`. For any other byte the overlay
 * asks its base. So a write copies at most two blocks, and truncating only lowers the limit.
 *
 * A staged file is *placed* from the first time that the directory shows it until neither the
 * directory nor the history has it. Only then does the journal hear of it. It is *dropped*
 * afterwards: its file has lost its name, and only those who were holding it can go on reading.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "stage/blocks.h"
#include "stage/stage.h"

#define STAGED_BLOCK (4 * KIB)

enum staged_use { USE_SHOWN, USE_KEPT, STAGED_USES };

/* All staged files of one stage. It needs the gate. */
struct staged_store {
    struct stage *stage;
    uint64_t last_id;
    uint64_t last_swept_id;     /* a staged file up to this that is not placed has lost its file */
    uint64_t superseded;        /* the bytes that only the history keeps */
    uint64_t gaps;              /* the damaged stretches that a replay has passed over */
    struct staged_file *placed; /* a list that holds a reference to each */
    struct staged_file *unused; /* those of them whose uses have fallen to none */
};

struct block_run {
    uint64_t first, end;
};

struct staged_file {
    atomic_uint references;
    struct staged_store *store;
    uint64_t id; /* names the data file and the journal's records */

    /* A read holds this shared and a write exclusively, as with the lock of an inode. */
    pthread_rwlock_t lock;
    _Atomic uint64_t size;
    uint64_t limit;
    struct blocks blocks;
    char *path; /* NULL until there is a data file */

    /* Its file is another model's, and is never written. Only borrowed.c knows the loan. */
    bool borrowed;
    struct loan *loan;

    _Atomic uint64_t version;
    atomic_bool sealed, dropped;
    atomic_bool suspect; /* a write to it was cut off or failed */
    bool lost;           /* it is suspect, and cannot be read either; only a replay sets this */
    atomic_int fd;       /* open from the first use until the last holder leaves */
    atomic_uint holders;
    atomic_uint pins; /* they count as holders once it is dropped */

    /* All the rest needs the gate, unless it is not placed and only the caller has it. */
    int64_t mtime;
    bool open;             /* its writer may not have finished */
    bool synced;           /* the data file is on disk */
    uint64_t rewritten_to; /* how far it has been overwritten from the start since it was suspect */

    struct {
        VEC(struct block_run) new_runs;
        bool due;         /* something has changed since the last record */
        bool open;        /* the last record says that it is open */
        bool synced;      /* a record that may be on disk says that it is synced */
        bool ever_synced; /* the user was once told that it is safe */
        uint64_t stamp;   /* see struct journal; 0 until a journal names the staged file */
        uint64_t gaps;    /* the store's, when its last record was replayed */
    } journal;

    bool placed, listed_unused;
    size_t uses[STAGED_USES];
    uint64_t counted; /* its share of `store->superseded` */
    struct staged_file *previous, *next, *next_unused;
};

/* A staged file that holds nothing below `limit`, and zeros from there to `size`. */
MUST_CHECK struct staged_file *staged_new(struct staged_store *store, uint64_t id, uint64_t size,
                                          uint64_t limit);
struct staged_file *staged_ref(struct staged_file *staged);
/* Takes NULL too. The last reference to a staged file that no journal names removes its file. */
void staged_unref(struct staged_file *staged);

void staged_hold(struct staged_file *staged);
void staged_release(struct staged_file *staged);
void staged_pin(struct staged_file *staged);
void staged_unpin(struct staged_file *staged);

/* Makes the data file unless there is one. The staged file is held, and the caller has the gate. */
MUST_CHECK bool staged_create_file(struct staged_file *staged);
/* Whether its data file has another name, as after `cp -al` of the stage. */
bool staged_is_shared(const struct staged_file *staged);
/* The data file of a staged file that is held, or NO_FILE if it has none. */
MUST_CHECK bool staged_open(struct staged_file *staged, struct file *file);

/*
 * Does the slow part of a sync of one that is held, and needs no gate. If it returns false, the
 * sync must follow while the hold lasts, to find the cause.
 */
MUST_CHECK bool staged_write_back(struct staged_file *staged);

/* Whether the byte at `offset` is the staged file's own. Shortens `*size` to the bytes like it. */
bool staged_owns(const struct staged_file *staged, uint64_t offset, uint64_t *size);
/* About how much of the disk it takes. */
uint64_t staged_usage(const struct staged_file *staged);

/* staged_store.c: these need the gate. Counting does no I/O, so the lock may be held too. */
void staged_add_use(struct staged_file *staged, enum staged_use use);
void staged_remove_use(struct staged_file *staged, enum staged_use use);
/* Fails with ESTALE if the staged file has lost its file, so that no edit may use it. */
MUST_CHECK bool staged_check_usable(const struct staged_file *staged);
/* Drops the staged files that nothing uses, and removes their files. */
void staged_collect(struct staged_store *store);
/* Drops them, and then removes every data file that is not a placed staged file's. */
MUST_CHECK bool staged_sweep(struct staged_store *store);
/* Drops them and leaves their files, for a stage that is closed or removed as a whole. */
void staged_forget_unused(struct staged_store *store);
