/* The command line, once it is parsed, and the commands that act on it. */
#pragma once

#include "control/request.h"
#include "fuse/session.h"
#include "workspace/open.h"

struct given_option {
    const struct mount_option *option;
    const char *spelling; /* NAME or NAME=VALUE, the same however the value was typed */
};

struct invocation {
    const struct command *command;
    string_list operands;
    VEC(struct given_option) options;
    bool values, help, version;
    bool fold, no_fold; /* as typed; `request.fold` has the outcome */
    bool has_depth;
    uint64_t depth;
    const char *dtype;
    struct model_options model;
    const char *claimed_folder; /* the output, if this command has made it as an empty folder */
    struct request request;     /* for a command on a TARGET; flags write straight into it */

    struct session_options session;
    bool foreground, nonempty;
    bool is_helper; /* mount(8) is the caller */
    bool sloppy;    /* `mount -s`: unknown options are left out */
    bool has_owner, has_group, has_umask;
    uint64_t owner, group, umask;
    uint64_t threads;
    struct arena arena;
};

extern const struct command mount_command, umount_command;

/* Fills in an invocation that has its command. The arguments end with NULL. */
MUST_CHECK bool parse_arguments(struct invocation *invocation, char **arguments);
/* After that: checks the operands' number and the flags together, and fills in the request. */
MUST_CHECK bool make_request(struct invocation *invocation);
void invocation_free(struct invocation *invocation);

/* Whether the word is a flag of the command that takes the next one as its value. */
bool flag_needs_value(const struct invocation *invocation, const char *word);
typedef void flag_visitor(void *context, const struct command *command, const char *name);
void visit_flags(const struct command *command, flag_visitor *visit, void *context);

/* For a command that has written `path`, and says so on standard output only with --json. */
enum exit_status exit_saved(const struct invocation *invocation, const char *path);
/* Writes `out` to standard output, and returns `status` if that worked. */
enum exit_status exit_printing(struct buf *out, enum exit_status status);
