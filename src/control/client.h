/* A command's end of the socket to a mount's daemon. */
#pragma once

#include "control/wire.h"

MUST_CHECK bool client_connect(struct wire *wire, const struct mount_entry *mount);

/*
 * Sends a request, and passes its notices on. Its output goes to `answer`, or with NULL to standard
 * output. Ctrl-C cancels the request, and then ends the process, unless the work was done already.
 */
enum exit_status client_ask(struct wire *wire, const struct request *request, struct buf *answer);
/* For a request that changes nothing. It drops the notices. */
enum exit_status client_query(struct wire *wire, const struct request *request, struct buf *answer);
/* After VERB_UNMOUNT and the unmount: waits for the daemon's last word. */
enum exit_status client_await_end(struct wire *wire);
