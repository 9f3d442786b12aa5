/* The daemon's end of the socket. It serves each client in a thread of its own. */
#pragma once

#include "base/report.h"
#include "control/wire.h"

struct server_hooks {
    void (*after_request)(void *context); /* before the client hears the result */
    void (*unmounted)(void *context);     /* a client has unmounted, so serving should stop */
    bool (*has_option)(void *context, const char *spelling);
    void *context;
};

struct server;

MUST_CHECK struct server *server_start(struct workspace *ws, const struct mount_entry *mount,
                                       struct server_hooks hooks);

/*
 * Frees the socket's name and waits for the requests under way. Returns a reporter that reaches the
 * log and every client that is waiting for the end.
 */
const struct reporter *server_drain(struct server *server);
/* After that: whether the mount was ended by `stfs umount --discard`. */
bool server_saw_discard(const struct server *server);
/* The same for `umount --keep`. */
bool server_saw_keep(const struct server *server);
/* Tells those clients the outcome, and frees the server. */
void server_finish(struct server *server, enum exit_status status);
