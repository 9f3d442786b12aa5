/* What a workspace consists of. Its members need the gate, unless they say otherwise. */
#pragma once

#include "base/report.h"
#include "journal/journal.h"
#include "workspace/files.h"

struct workspace {
    struct draft draft;
    struct history history;
    struct journal journal;
    struct typed_ties typed_ties;
    struct ended_tie ended_tie;
    struct standing standing;

    /* These never change once it is open. `read_only` tells what is in force. */
    struct model_options options;
    char model[PATH_MAX]; /* the file that names the model that was opened */
    bool folder_was_named;

    /* Changing these two, or the stage's place, takes the lock too, so either allows reading. */
    char output[PATH_MAX]; /* empty when commits go to the source */
    bool output_pending;   /* it does not exist yet; once it does, it is the source */

    struct locks locks;
    char stage_parent[PATH_MAX];
    struct stage stage;

    atomic_int readers; /* see readers.h */
    writer_list writers;
    struct lending {
        struct progress_sink sink;
        struct workspace *ws;
    } lending;
    struct {
        bool open; /* more changes of `process` may join the last step */
        struct process process;
        int64_t last_activity;
    } step;
};

/* An empty one, without a source or a stage. */
MUST_CHECK struct workspace *workspace_new(const struct model_options *options);
void workspace_free(struct workspace *ws);

/* What a journal that starts now would say first. */
struct journal_head workspace_head(const struct workspace *ws);
MUST_CHECK bool workspace_locate_stage(struct workspace *ws);

/* Locks the files of a source against other writers. */
MUST_CHECK bool workspace_lock_source(struct workspace *ws, const struct source *source);
/* Tells their writers that an output is being built on them. */
MUST_CHECK bool workspace_share_source(struct workspace *ws, const struct source *source);
