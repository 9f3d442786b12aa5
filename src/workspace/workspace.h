/*
 * A model that is open for editing: its draft, the history of its steps, and the stage that makes
 * both durable. It knows nothing of FUSE, and commands use it without a mount too.
 */
#pragma once

#include "draft/history.h"
#include "draft/ties.h"
#include "open/setup.h"

struct workspace;

/* These are the draft's. See draft/guard.h. */
void workspace_enter_gate(struct workspace *ws);
/* For work that somebody waits for. Returns `ws`, or fails with EINTR if they give up. */
MUST_CHECK struct workspace *workspace_await_gate(struct workspace *ws);
void workspace_leave_gate(struct workspace *ws);
void workspace_leave_awaited(struct workspace **entered);
#define AUTO_GATE CLEANUP(workspace_leave_awaited)
void workspace_lock_shared(struct workspace *ws);
void workspace_unlock_shared(struct workspace *ws);

/* They never change once it is open. `read_only` tells what is in force. */
const struct model_options *workspace_options(const struct workspace *ws);
/* Edit it only through steps.h or command.h, which record each change. */
struct draft *workspace_draft(struct workspace *ws);

/* These need the gate or the lock, and so does reading the setup's output or stage later. */
struct source *workspace_source(const struct workspace *ws);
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

/* The companions of `source`, which is or was its own. Takes the lock. Free them either way. */
MUST_CHECK bool workspace_companions(struct workspace *ws, const struct source *source,
                                     struct companions *companions);

/* Fails if `model`, which leads to the workspace's file, stands for another folder's model. */
MUST_CHECK bool workspace_check_same_folder(struct workspace *ws, const char *model);

/* The rest needs the gate. */

/* Where the edits have come from, and whether they can go on. */
struct standing {
    bool had_resumed;         /* edits from an earlier mount are among those staged */
    bool resumed;             /* and this mount has added none */
    bool has_edits_elsewhere; /* a stage under another path may have its edits */

    bool is_salvaged; /* see `options.salvage` */
    size_t losses;    /* how many notices have named what that left out */

    bool frozen; /* memory and disk may disagree, so only reading is safe */
    bool frozen_after_saving;
    struct error frozen_cause;

    uint64_t old_folder_stamp; /* see review/old_folder.h */
};
const struct standing *workspace_standing(const struct workspace *ws);

/* Whether a journal holds edits, or a history of them. */
bool workspace_has_journal(const struct workspace *ws);
/* False if the model has only been browsed. */
bool workspace_may_have_edits(const struct workspace *ws);

/* Fails if it is read-only or frozen. */
MUST_CHECK bool workspace_check_usable(const struct workspace *ws);
/* The same, or if its stage takes no more edits. */
MUST_CHECK bool workspace_check_writable(const struct workspace *ws);
/* Stops all editing, for the reason in the last error. Returns false. */
bool workspace_freeze(struct workspace *ws);
/* The same when no edit is left to save. */
void workspace_freeze_after_saving(struct workspace *ws);

/* For those who work out a change. */
const struct history *workspace_history(const struct workspace *ws);
struct staged_store *workspace_staged_files(struct workspace *ws);
struct typed_ties *workspace_typed_ties(struct workspace *ws);

/* For a commit, and for the daemon that prepares for one. */
struct stage *workspace_stage(struct workspace *ws);
struct locks *workspace_locks(struct workspace *ws);
