/* The life of a mount's process: detaching, serving, signals, and the last commit. */
#pragma once

#include "cli/cli.h"

/*
 * Forks. The parent waits until the child is serving or has failed, and exits accordingly; only the
 * child returns. Call it before any thread exists.
 */
MUST_CHECK bool daemon_fork(void);

/* Mounts, serves until the mount ends, commits, and closes the workspace. */
enum exit_status daemon_run(struct vfs *vfs, const struct invocation *invocation);
