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
#include "draft/warning.h"
#include "format/companions/companions.h"
#include "journal/journal.h"
#include "stage/lock.h"

struct model_options {
    bool read_only, tree, backup, repair;
    bool in_place;
    bool trust_times; /* resume edits although the source's times have changed */
    bool salvage;     /* take what can be had of a damaged journal, for one commit to a new place */
    const char *output, *stage;
    uint64_t shard_size;  /* 0 keeps the shards as they are */
    string_list carry;    /* GLOBs of the other files that an output folder gets; borrowed */
    warning_set accepted; /* the kinds of warning that hold no commit */
    bool has_history_limit;
    uint64_t history_limit; /* superseded bytes to keep; 0 turns the history off */
    struct source_options source;
};

/* What the daemon has said of a model that is read out of its .as/model. */
struct viewed_model {
    bool is_whole;               /* it is the mount's model, and so is all else in its folder */
    char saved_as[NAME_MAX + 1]; /* the file that would name it in the output */
    struct map files;            /* the paths of the companions that the output must get */
};

/* One descriptor that is open for writing. */
struct writer {
    struct node *node;
    struct process process; /* the one that opened it, whose step its writes are */
    uint64_t staged_id;     /* of the staged file that it has been writing, or 0 */
};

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
    const struct viewed_model *viewed; /* NULL unless the model lies in a mount; borrowed */
    bool only_converts; /* it is the model on disk that is wanted, whatever is staged for it */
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

/* Whether the model is an output of one file by now. Needs the gate or the lock. */
bool workspace_has_left_its_folder(const struct workspace *ws);

/* What a journal that starts now would say first. */
struct journal_head workspace_head(const struct workspace *ws);
/* The real path of what a commit writes: the output, or else the file that names the model. */
MUST_CHECK bool workspace_target(const struct workspace *ws, PATH_OUT(target));
MUST_CHECK bool workspace_locate_stage(struct workspace *ws);

static inline bool workspace_is_whole_view(const struct workspace *ws)
{
    return ws->viewed && ws->viewed->is_whole;
}

/* Whether -o stage= is a stage itself, and no folder of them. */
static inline bool workspace_names_its_stage(const struct workspace *ws)
{
    return str_eq(ws->stage.folder, ws->stage_parent);
}

/* Locks the files of a source against other writers. */
MUST_CHECK bool workspace_lock_source(struct workspace *ws, const struct source *source);
/* Tells their writers that an output is being built on them. */
MUST_CHECK bool workspace_share_source(struct workspace *ws, const struct source *source);

/* The companions of `source`, which is or was its own. Takes the lock. Free them either way. */
MUST_CHECK bool workspace_companions(struct workspace *ws, const struct source *source,
                                     struct companions *companions);
