/* The command line, once it is parsed, and the commands that act on it. */
#pragma once

#include "control/request.h"
#include "fuse/session.h"
#include "model/open.h"

/* What a command accepts. */
enum {
    TAKES_JSON = 1 << 0,
    TAKES_FORCE = 1 << 1,
    TAKES_DISCARD = 1 << 2,
    TAKES_VALUES = 1 << 3,
    TAKES_MODEL_OPTIONS = 1 << 4,
    TAKES_MOUNT_OPTIONS = 1 << 5,
};

struct invocation {
    const struct command *command;
    string_list operands;
    bool json, force, discard, values, help, version;
    struct model_options model;

    struct session_options session;
    bool foreground, nonempty;
    uint64_t owner, group, umask; /* owner and group: UINT64_MAX for the user's own */
    struct arena arena;
};

struct command {
    const char *name;
    const char *synopsis;
    const char *summary;
    const char *help; /* options and an example */
    size_t min_operands, max_operands;
    unsigned takes;
    enum exit_status (*run)(struct invocation *invocation);
};

extern const struct command mount_command, umount_command, status_command, commit_command,
    discard_command, cast_command, check_command, diff_command, convert_command, unpack_command,
    pack_command;

/* Fills in an invocation that has its command. The arguments end with NULL. */
MUST_CHECK bool parse_arguments(struct invocation *invocation, char **arguments);
void invocation_free(struct invocation *invocation);

/* Reports the last error, and returns `status`. */
enum exit_status exit_with(enum exit_status status);
/* The same, for a workspace_open() that failed. */
enum exit_status exit_unopened(const struct opening *opening);
/* Writes `out` to standard output, and returns `status` if that worked. */
enum exit_status exit_printing(struct buf *out, enum exit_status status);
