/*
 * A model opened as a directory: its source, the tree of files over it, and the stage that makes
 * edits to that tree durable. It knows nothing of FUSE; commands use it without a mount too.
 *
 * Two locks, taken in this order:
 *   gate  Held by whoever changes the stage, for as long as that takes: an edit, or a whole commit.
 *   lock  Guards the tree and its contents. Held exclusively only while memory changes, so that
 *         reads go on during a commit or a slow sync.
 */
#pragma once

#include <pthread.h>

#include "model/tree.h"
#include "store/lock.h"

struct model_options {
    bool read_only, tree, backup, repair;
    bool trust_times; /* resume edits although the source's times have changed */
    const char *output, *stage;
    uint64_t shard_size; /* 0 keeps the shards as they are */
    bool has_history_limit;
    uint64_t history_limit; /* superseded bytes to keep; 0 turns the history off */
    struct checkpoint_options checkpoint;
};

/* A name whose file stfs itself replaced or removed, and that the kernel may have cached. */
struct stale_name {
    struct node *folder; /* only an identity: it may be freed by now */
    char *name;
};
typedef VEC(struct stale_name) stale_list;

struct workspace {
    pthread_mutex_t gate;
    pthread_rwlock_t lock;

    struct model_options options; /* `tree` and `read_only` tell what is in force */
    char model[PATH_MAX];         /* the file that names the model that was opened */
    bool folder_was_named;
    char output[PATH_MAX]; /* empty when commits go to the source */
    bool output_pending;   /* it does not exist yet; once it does, it is the source */

    struct source *source;
    struct tree tree;
    uint64_t metadata_size;
    struct arena specs;          /* those that edits have brought */
    const char *unpacked_dtypes; /* for pack: the unknown ones that unpack saw, as JSON strings */

    struct locks locks;
    char stage_parent[PATH_MAX];
    struct stage stage;
    bool journal_bound; /* the journal names the source's fingerprint */
    bool replaying;
    uint64_t last_content_id;

    VEC(struct node *) writers; /* once for each handle that is open for writing */
    uint64_t generation;        /* counts changes to the model; scratch files are no part of it */
    bool had_resumed;           /* edits from an earlier mount are among those staged */
    bool resumed;               /* and this mount has added none */

    bool announcing; /* stfs, not the kernel, is changing names: collect them in `stale` */
    stale_list stale;

    bool frozen; /* memory and disk may disagree, so only reading is safe */
    bool frozen_after_saving;
    struct error frozen_cause;
};

/* An empty one, without a source or a stage. */
MUST_CHECK struct workspace *workspace_new(const struct model_options *options);
void workspace_free(struct workspace *ws);

void workspace_lock_shared(struct workspace *ws);
void workspace_lock_exclusive(struct workspace *ws);
void workspace_unlock(struct workspace *ws);
void workspace_enter_gate(struct workspace *ws);
void workspace_leave_gate(struct workspace *ws);
/* The gate and the exclusive lock together. */
void workspace_begin_edit(struct workspace *ws);
void workspace_end_edit(struct workspace *ws);

MUST_CHECK bool workspace_check_writable(const struct workspace *ws);
/* Stops all editing, for the reason in the last error. Returns false. */
bool workspace_freeze(struct workspace *ws);
void workspace_note_change(struct workspace *ws);

/* The real path of what a commit writes: the output, or else the file that names the model. */
MUST_CHECK bool workspace_target(const struct workspace *ws, PATH_OUT(target));
MUST_CHECK bool workspace_locate_stage(struct workspace *ws);
/* Locks the files of a source against other writers. */
MUST_CHECK bool workspace_lock_source(struct workspace *ws, const struct source *source);

/* Takes a node out of the tree, and its content out of the stage. */
void workspace_remove_node(struct workspace *ws, struct node *node);
/* Hands over the stale names. The caller frees each name and the list. Takes the lock. */
stale_list workspace_take_stale(struct workspace *ws);
