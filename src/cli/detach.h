/* Taking a mount out of the tree, as root or as its owner. */
#pragma once

#include "control/wire.h"

/* Does not talk to the daemon. `flags` are those of umount2(). */
MUST_CHECK bool detach_mount(const struct mount_entry *mount, int flags);

/* Sends a VERB_UNMOUNT. If the daemon agrees, unmounts and waits for its last word. */
enum exit_status unmount_and_wait(struct wire *wire, const struct mount_entry *mount,
                                  const struct request *request);
