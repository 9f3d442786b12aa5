/* A command's end of the socket to a mount's daemon. */
#pragma once

#include "control/wire.h"

MUST_CHECK bool client_connect(struct wire *wire, const struct mount_entry *mount);

/*
 * Sends a request, and passes the answer on to standard output and as notices. Ctrl-C cancels the
 * request, and then ends the process, unless the work was done already.
 */
enum exit_status client_ask(struct wire *wire, const struct request *request);
/* The same, but what belongs on standard output goes to `answer`, unless that is NULL. */
enum exit_status client_ask_into(struct wire *wire, const struct request *request,
                                 struct buf *answer);
/* For a request that changes nothing: whether it succeeds. It drops the notices. */
bool client_query(struct wire *wire, const struct request *request, struct buf *answer);
/* After VERB_UNMOUNT and the unmount: waits for the daemon's last word. */
enum exit_status client_await_end(struct wire *wire);
