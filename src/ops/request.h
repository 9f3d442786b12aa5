/* What a verb is asked to do. */
#pragma once

#include "listing/rows.h"
#include "workspace/workspace.h"

enum { PARAMETERS_MAX = 12 };

/*
 * What only one verb takes is a parameter of that verb, and no member here. Each member below
 * `arguments` has a row in control/fields.c, which takes it to a daemon.
 */
struct request {
    const char *verb;
    bool on_mount;                         /* a daemon answers it, and not the command itself */
    struct arena arena;                    /* for what a verb's `prepare` puts into its arguments */
    string_list arguments[PARAMETERS_MAX]; /* the values of each of the verb's parameters */

    bool json, dry_run;
    bool commit; /* an edit is saved at once */
    folding fold;
    uint64_t depth, width; /* for `diff` and `meta`; the second is the terminal's, or 0 */
    string_list globs, excepts;
    string_list part_paths;        /* for each PART, the NAME.bin that it is the path of, or "" */
    string_list part_models;       /* see request_part_model() */
    struct source_options opening; /* for the other models that it reads */
    enum dtype_id dtype;           /* of those, if they are dequantised, or of a copy */
    const char *model;   /* the TARGET's file, if that is a folder or an index and no mountpoint */
    string_list options; /* that the mount is asked to confirm */

    /* For saving: */
    bool force, discard, keep;
    bool has_seen_edits; /* so they need no listing */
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
};

/* The value of a parameter that does not repeat, or NULL. */
static inline const char *request_argument(const struct request *request, size_t parameter)
{
    return request->arguments[parameter].count ? request->arguments[parameter].items[0] : NULL;
}

#define SOURCE_MARK "::"
#define OWN_MODEL "."
#define NO_MODEL "!"

/*
 * What the SOURCE of the PART at this position is: the absolute path of a file; OWN_MODEL for
 * TARGET's mountpoint; NO_MODEL and the reason; or "" if the PART has none.
 */
static inline const char *request_part_model(const struct request *request, size_t position)
{
    return position < request->part_models.count ? request->part_models.items[position] : "";
}

static inline bool part_model_is_path(const char *model)
{
    return *model == '/';
}
