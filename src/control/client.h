/* A command's end of the socket to a mount's daemon. */
#pragma once

#include "control/wire.h"

MUST_CHECK bool client_connect(struct wire *wire, const struct mount_entry *mount);
/* Whether the daemon takes requests that the first release did not have. It changes nothing. */
bool client_finds_named_protocol(const struct mount_entry *mount);

/*
 * Sends a request, and passes the answer on to standard output and as notices. Ctrl-C cancels the
 * request, and then ends the process, unless the work was done already.
 */
enum exit_status client_ask(struct wire *wire, const struct request *request);
/* After VERB_UNMOUNT and the unmount: waits for the daemon's last word. */
enum exit_status client_await_end(struct wire *wire);
