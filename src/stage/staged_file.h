/*
 * A layer is one sparse data file of the stage, with the map of what it holds. A byte is the
 * layer's own if it lies at or past `limit`, or if its block is in `staged`. For any other byte the
 * overlay asks its base. So a write copies at most two blocks, and truncating only lowers the
 * limit.
 *
 * A layer is *placed* from the first time that the directory shows it until neither the directory
 * nor the history has it. Only then does the journal hear of it. It is *dropped* afterwards: its
 * file has lost its name, and only those who were holding it can go on reading.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "stage/blocks.h"
#include "stage/stage.h"

#define STAGED_BLOCK (4 * KIB)

enum layer_use { USE_SHOWN, USE_KEPT, LAYER_USES };

/* All layers of one stage. It needs the gate. */
struct layer_store {
    struct stage *stage;
    uint64_t last_id;
    uint64_t last_swept_id; /* a layer up to this that is not placed has lost its file */
    uint64_t superseded;    /* the bytes that only the history keeps */
    uint64_t gaps;          /* the damaged stretches that a replay has passed over */
    struct layer *placed;   /* a list that holds a reference to each */
    struct layer *unused;   /* those of them whose uses have fallen to none */
};

struct block_run {
    uint64_t first, end;
};

struct layer {
    atomic_uint references;
    struct layer_store *store;
    uint64_t id; /* names the data file and the journal's records */

    /* A read holds this shared and a write exclusively, as with the lock of an inode. */
    pthread_rwlock_t lock;
    _Atomic uint64_t size;
    uint64_t limit;
    struct blocks staged;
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

    /* All the rest needs the gate, or a layer that is not placed and that only the caller has. */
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
        uint64_t stamp;   /* see struct journal; 0 until a journal names the layer */
        uint64_t gaps;    /* the store's, when its last record was replayed */
    } journal;

    bool placed, listed_unused;
    size_t uses[LAYER_USES];
    uint64_t counted; /* its share of `store->superseded` */
    struct layer *previous, *next, *next_unused;
};

/* A layer that holds nothing below `limit`, and zeros from there to `size`. */
MUST_CHECK struct layer *layer_new(struct layer_store *store, uint64_t id, uint64_t size,
                                   uint64_t limit);
struct layer *layer_ref(struct layer *layer);
/* Takes NULL too. The last reference to a layer that no journal names removes its file. */
void layer_unref(struct layer *layer);

void layer_hold(struct layer *layer);
void layer_release(struct layer *layer);
void layer_pin(struct layer *layer);
void layer_unpin(struct layer *layer);

/* Makes the data file unless there is one. The layer is held, and the caller has the gate. */
MUST_CHECK bool layer_create_file(struct layer *layer);
/* Whether its data file has another name, as after `cp -al` of the stage. */
bool layer_is_shared(const struct layer *layer);
/* The data file of a layer that is held, or NO_FILE if it has none. */
MUST_CHECK bool layer_file(struct layer *layer, struct file *file);

/* Whether the byte at `offset` is the layer's own. Shortens `*size` to the bytes like it. */
bool layer_owns(const struct layer *layer, uint64_t offset, uint64_t *size);
/* About how much of the disk it takes. */
uint64_t layer_usage(const struct layer *layer);

/* layer_store.c: these need the gate. Counting does no I/O, so the lock may be held too. */
void layer_add_use(struct layer *layer, enum layer_use use);
void layer_remove_use(struct layer *layer, enum layer_use use);
/* Fails with ESTALE if the layer has lost its file, so that no edit may use it. */
MUST_CHECK bool layer_check_usable(const struct layer *layer);
/* Drops the layers that nothing uses, and removes their files. */
void layers_collect(struct layer_store *store);
/* Drops them, and then removes every data file that is not a placed layer's. */
MUST_CHECK bool layers_sweep(struct layer_store *store);
/* Drops them and leaves their files, for a stage that is closed or removed as a whole. */
void layers_forget_unused(struct layer_store *store);
