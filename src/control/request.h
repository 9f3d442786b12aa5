/* The commands that act on a workspace, whether a daemon holds it or the command itself does. */
#pragma once

#include "merge/recipe.h"
#include "ops/exit.h"
#include "workspace/workspace.h"

/* Each verb and each member of a request has a row in fields.c, which takes it to a daemon. */
enum verb {
    VERB_STATUS,
    VERB_COMMIT,
    VERB_DISCARD,
    VERB_UNMOUNT,
    VERB_CAST,
    VERB_SET,
    VERB_RENAME,
    VERB_MERGE,
    VERB_LOG,
    VERB_UNDO,
    VERB_REDO,
    VERB_RESUMED, /* answers EXIT_FINDINGS if a commit would save only resumed edits over a model */
    VERB_CONVERT,
    VERB_LIVE_MODEL,
    VERB_CONFIRM, /* asks whether the mount has `options`; the server answers it by itself */
};

struct request {
    enum verb verb;
    bool json, force, discard, keep;
    bool has_seen_edits; /* so they need no listing */
    bool fold;           /* runs of like names */
    bool unattended;     /* a plain `umount`, which does not ask to save resumed edits */
    bool backup;         /* for this commit, whether or not the mount has it */
    bool in_place;       /* likewise */
    bool repair;         /* a copy may be made of a damaged model */
    bool is_whole;       /* a copy is of the whole model, with its companions */
    const char *output;  /* absolute */
    uint64_t shard_size;
    uint64_t umask; /* for a copy that the daemon writes */
    string_list carry;
    warning_set accepted;
    enum dtype_id dtype;
    string_list globs, excepts;
    string_list operands;      /* of `set` and `rename`, after the TARGET */
    string_list operand_paths; /* for each, the NAME.bin that it is the path of, or "" */
    bool has_axis;
    const char *axis;
    bool dry_run;
    struct merge_words merge;
    struct source_options opening; /* for the models that are merged in, or read out of the mount */
    uint64_t count; /* of steps to undo or redo: at least 1, or 0 with `has_to_step` */
    bool has_to_step;
    uint64_t to_step;
    string_list options;
    const char *model; /* the TARGET's file, if that is a folder or an index and no mountpoint */
};

/* Frees the lists, but not the texts in them. */
void request_free(struct request *request);

/*
 * Appends what belongs on standard output to `out`, and reports all else as notices. For
 * VERB_UNMOUNT it does what comes before the unmount. `mounted` is false for a SOURCE as TARGET.
 */
enum exit_status request_run(struct workspace *ws, const struct request *request, bool mounted,
                             struct buf *out);
