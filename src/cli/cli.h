/* The command line, once it is parsed, and the commands that act on it. */
#pragma once

#include "control/request.h"
#include "fuse/session.h"
#include "workspace/open.h"

/* Commands that treat the -o options alike. Each is a column of the table in option_table.c. */
enum family {
    FAMILY_MOUNT,
    FAMILY_SAVE, /* commits the edits of a TARGET */
    FAMILY_EDIT, /* shows or changes the edits of a TARGET, and saves nothing */
    FAMILY_READ, /* reads its required operands, each a SOURCE or a mountpoint */
    FAMILY_CONVERT,
    FAMILY_UNPACK,
    FAMILY_PACK,
    FAMILY_COUNT,
};

struct given_option {
    const struct mount_option *option;
    const char *spelling; /* NAME or NAME=VALUE, the same however the value was typed */
};

struct invocation {
    const struct command *command;
    string_list operands;
    VEC(struct given_option) options;
    bool json, values, help, version;
    bool fold, no_fold; /* as typed; `request.fold` has the outcome */
    bool stats, sort, has_depth;
    uint64_t depth;
    const char *dtype;
    struct model_options model;
    struct request request; /* for a command on a TARGET; flags write straight into it */

    struct session_options session;
    bool foreground, nonempty;
    bool is_helper; /* mount(8) is the caller */
    bool sloppy;    /* `mount -s`: unknown options are left out */
    bool has_owner, has_group, has_umask;
    uint64_t owner, group, umask;
    uint64_t threads;
    struct arena arena;
};

/* A new one also needs a line in commands.c. */
struct command {
    const char *name;
    const char *synopsis;
    const char *summary;
    const char *help; /* options and an example */
    size_t min_operands, max_operands;
    enum family family;
    const char *flags;        /* their long names from arguments.c, separated by spaces */
    bool stages_edits;        /* so on an unmounted SOURCE it says how to save them */
    bool reads_every_operand; /* in FAMILY_READ, not just the required ones */
    bool merges_operands;     /* those after the TARGET are models, with options of their own */
    /* The options have passed judge_options() by then. */
    enum exit_status (*run)(struct invocation *invocation);
};

extern const struct command mount_command, umount_command;

/* Fills in an invocation that has its command. The arguments end with NULL. */
MUST_CHECK bool parse_arguments(struct invocation *invocation, char **arguments);
void invocation_free(struct invocation *invocation);

/* Reports the last error, and returns `status`. */
enum exit_status exit_with(enum exit_status status);
/* The same, for a workspace_open() that failed. */
enum exit_status exit_unopened(const struct opening *opening);
/* For a command that has written `path`, and says so on standard output only with --json. */
enum exit_status exit_saved(const struct invocation *invocation, const char *path);
/* Writes `out` to standard output, and returns `status` if that worked. */
enum exit_status exit_printing(struct buf *out, enum exit_status status);
