/* Finding the mount that a command is meant for, and asking its daemon. */
#pragma once

#include "cli/cli.h"

/* Works for a mount whose daemon is gone too. Records no error. */
bool find_mount_at(const char *given, struct mount_entry *mount);
bool mount_is_stale(const struct mount_entry *mount);

/*
 * The mount that the invocation's TARGET is, is a folder of, or is the source of. A SOURCE stands
 * for the edits that the options name, and only failing those for its one mount.
 */
bool find_serving_mount(const struct invocation *invocation, struct mount_entry *mount);
/* Fails if the TARGET is the source of several mounts, and the options choose none. */
MUST_CHECK bool check_target_is_clear(const struct invocation *invocation);

/* Passes the daemon's notices on. Its output goes to `answer`, or with NULL to standard output. */
enum exit_status ask_mount(const struct mount_entry *mount, const struct request *request,
                           struct buf *answer);
/* The same without a word, for a request that changes nothing. */
bool mount_answers(const struct mount_entry *mount, const struct request *request,
                   struct buf *answer);
bool mount_has_option(const struct mount_entry *mount, const char *spelling);
