/*
 * How a command talks to a mount's daemon: lines as in base/record.h, over an abstract Unix socket
 * that is named after the mount's owner, device number and source.
 *
 *   client  request PROTOCOL ..., as in fields.h
 *   daemon  hello VERSION
 *   daemon  any number of: notice TEXT, progress LABEL DONE TOTAL, out TEXT; then: exit STATUS
 *
 * A client cancels its request by shutting down its sending side, or by going away.
 *
 * After a successful VERB_UNMOUNT the client unmounts and sends `unmounted`, and the daemon answers
 * in the same way about its last commit.
 */
#pragma once

#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/mounts.h"
#include "base/record.h"
#include "control/request.h"

struct wire {
    FILE *stream; /* for reading; writes go straight to its descriptor */
    char *line;
    size_t capacity;
    bool is_broken; /* a line could not be sent whole, so no more are */
};

socklen_t wire_address(const struct mount_entry *mount, struct sockaddr_un *address);
/* Takes over `fd`, also when it fails. */
MUST_CHECK bool wire_open(struct wire *wire, int fd);
void wire_close(struct wire *wire);
/* Whether the other end runs as `user` or as root. */
bool wire_peer_is(const struct wire *wire, uid_t user);
/* Whether the other end will send no more. It does not wait. */
bool wire_peer_has_stopped(const struct wire *wire);

/* Ends the record that `line` holds, sends it, and frees it. False if the other end is gone. */
bool wire_send(struct wire *wire, struct buf *line);
bool wire_send_word(struct wire *wire, const char *verb, const char *word);
/* The record is valid until the next call. */
MUST_CHECK bool wire_receive(struct wire *wire, struct record *record);

MUST_CHECK bool wire_send_request(struct wire *wire, const struct request *request);
/* It is valid until the next record is received. Call request_free() either way. */
MUST_CHECK bool wire_receive_request(struct wire *wire, struct request *request);
