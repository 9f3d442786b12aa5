/*
 * A model that is open for editing: its draft, the history of its steps, and the stage that makes
 * both durable. It knows nothing of FUSE, and commands use it without a mount too.
 *
 * Its members need the gate, unless they say otherwise. See draft/guard.h.
 */
#pragma once

#include "base/process.h"
#include "draft/history.h"
#include "draft/ties.h"
#include "journal/journal.h"
#include "open/setup.h"

struct workspace {
    struct draft draft;
    struct history history;
    struct journal journal;
    struct typed_ties typed_ties;
    struct ended_tie ended_tie;

    /* These never change once it is open. `read_only` tells what is in force. */
    struct model_options options;
    char model[PATH_MAX]; /* the file that names the model that was opened */
    bool folder_was_named;
    bool has_edits_elsewhere; /* a stage under another path may have its edits */

    /* Changing these two, or the stage's place, takes the lock too, so either allows reading. */
    char output[PATH_MAX]; /* empty when commits go to the source */
    bool output_pending;   /* it does not exist yet; once it does, it is the source */

    uint64_t old_folder_stamp; /* see review/old_folder.h */

    struct locks locks;
    char stage_parent[PATH_MAX];
    struct stage stage;

    atomic_int readers; /* see readers.h */
    VEC(struct writer *) writers;
    struct {
        bool open; /* more changes of `process` may join the last step */
        struct process process;
        int64_t last_activity;
    } step;
    bool had_resumed; /* edits from an earlier mount are among those staged */
    bool resumed;     /* and this mount has added none */

    bool is_salvaged; /* see `options.salvage` */
    size_t losses;    /* how many notices have named what that left out */

    bool frozen; /* memory and disk may disagree, so only reading is safe */
    bool frozen_after_saving;
    struct error frozen_cause;
};

/* An empty one, without a source or a stage. */
MUST_CHECK struct workspace *workspace_new(const struct model_options *options);
void workspace_free(struct workspace *ws);

static inline void workspace_enter_gate(struct workspace *ws)
{
    gate_enter(&ws->draft.guard);
}

/* For work that somebody waits for. Fails with EINTR if they give up. */
MUST_CHECK static inline bool workspace_await_gate(struct workspace *ws)
{
    return gate_enter_unless_cancelled(&ws->draft.guard);
}

static inline void workspace_leave_gate(struct workspace *ws)
{
    gate_leave(&ws->draft.guard);
}

static inline void workspace_lock_shared(struct workspace *ws)
{
    lock_shared(&ws->draft.guard);
}

static inline void workspace_unlock_shared(struct workspace *ws)
{
    lock_leave(&ws->draft.guard);
}

/* Fails if it is read-only or frozen. */
MUST_CHECK bool workspace_check_usable(const struct workspace *ws);
/* The same, or if its stage takes no more edits. */
MUST_CHECK bool workspace_check_writable(const struct workspace *ws);
/* Stops all editing, for the reason in the last error. Returns false. */
bool workspace_freeze(struct workspace *ws);

/* Needs the gate or the lock, and so does reading its output or its stage later. */
struct setup workspace_setup(const struct workspace *ws);

/* Its setup and its source at one moment, for those who do not have the gate. */
struct glimpse {
    struct setup setup; /* without the stage and the locks */
    struct source *source;
    char output[PATH_MAX];
};
/* Takes the lock. */
void workspace_glimpse(struct workspace *ws, struct glimpse *glimpse);
void glimpse_free(struct glimpse *glimpse);
#define AUTO_GLIMPSE CLEANUP(glimpse_free)

/* What a journal that starts now would say first. */
struct journal_head workspace_head(const struct workspace *ws);
MUST_CHECK bool workspace_locate_stage(struct workspace *ws);

/* Locks the files of a source against other writers. */
MUST_CHECK bool workspace_lock_source(struct workspace *ws, const struct source *source);
/* Tells their writers that an output is being built on them. */
MUST_CHECK bool workspace_share_source(struct workspace *ws, const struct source *source);

/* The companions of `source`, which is or was its own. Takes the lock. Free them either way. */
MUST_CHECK bool workspace_companions(struct workspace *ws, const struct source *source,
                                     struct companions *companions);

/* Fails if `model`, which leads to the workspace's file, stands for another folder's model. */
MUST_CHECK bool workspace_check_same_folder(struct workspace *ws, const char *model);
