/* A TARGET is a mountpoint, whose daemon is asked, or a SOURCE, which the command opens itself. */
#pragma once

#include "cli/cli.h"

/* Works for a mount whose daemon is gone too. Records no error. */
bool find_mount_at(const char *given, struct mount_entry *mount);
bool mount_is_stale(const struct mount_entry *mount);

/* For reading: a SOURCE, or the model that a mountpoint would commit. */
MUST_CHECK struct source *open_as_staged(const char *given, struct checkpoint_options options);

enum exit_status run_on_mount(const struct mount_entry *mount, const struct request *request);
enum exit_status run_on_source(const char *source, struct model_options options,
                               struct request request);
/* On the invocation's first operand. */
enum exit_status run_on_target(struct invocation *invocation, struct request request);
