/* A TARGET is a mountpoint, whose daemon is asked, or a SOURCE, which the command opens itself. */
#pragma once

#include "cli/serving.h"

enum exit_status run_on_source(const char *source, struct model_options options,
                               struct request request);
/* Runs a verb on its first operand. */
enum exit_status run_on_target(struct invocation *invocation);
/* Makes GLOBs of the paths among them, if the first operand is a mount or is mounted. */
MUST_CHECK bool translate_choice_paths(struct invocation *invocation);
/* Puts the options for a commit into the request, or reports why not. `mount` may be NULL. */
enum exit_status prepare_saving(struct invocation *invocation, const struct mount_entry *mount);
