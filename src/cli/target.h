/* A TARGET is a mountpoint, whose daemon is asked, or a SOURCE, which the command opens itself. */
#pragma once

#include "cli/folding.h"
#include "cli/serving.h"

#define GLOB_HELP                                                              \
    "A GLOB is a pattern for tensor names, or a tensor's path in the mount.\n" \
    "  --except GLOB   leave the matching tensors alone; it can be repeated\n" \
    "  -n, --dry-run   only say what would change\n"

enum exit_status run_on_mount(const struct mount_entry *mount, const struct request *request);
enum exit_status run_on_source(const char *source, struct model_options options,
                               struct request request);
/* Sends the invocation's request to its first operand. */
enum exit_status run_on_target(struct invocation *invocation, enum verb verb);
/* The same, for a command whose operands are GLOBs from `first_glob` on. */
enum exit_status run_with_globs(struct invocation *invocation, enum verb verb, size_t first_glob);
/* Makes GLOBs of the paths among them, if the first operand is a mount or is mounted. */
MUST_CHECK bool translate_choice_paths(struct invocation *invocation);
/* The same, for one whose other operands go as they are. */
enum exit_status run_with_operands(struct invocation *invocation, enum verb verb);
/* Puts the options for a commit into the request, or reports why not. `mount` may be NULL. */
enum exit_status prepare_saving(struct invocation *invocation, const struct mount_entry *mount);
