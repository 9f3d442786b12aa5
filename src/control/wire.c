#include "control/wire.h"

#include <poll.h>
#include <unistd.h>

#include "base/hash.h"
#include "control/fields.h"

enum { PROTOCOL = 2 };

socklen_t wire_address(const struct mount_entry *mount, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    /* The device number alone can pass to a new mount while the old daemon is still listening. */
    int length = snprintf(address->sun_path + 1, sizeof address->sun_path - 1,
                          "stfs/%u/%u:%u/%016" PRIx64, (unsigned)mount->owner, mount->major,
                          mount->minor, hash_string(mount->source, mount->read_only));
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

bool wire_open(struct wire *wire, int fd)
{
    *wire = (struct wire){.stream = fdopen(fd, "r")};
    if (wire->stream)
        return true;
    error_set_errno("cannot use a socket");
    close(fd);
    return false;
}

void wire_close(struct wire *wire)
{
    if (wire->stream)
        fclose(wire->stream);
    free(wire->line);
    *wire = (struct wire){0};
}

bool wire_peer_is(const struct wire *wire, uid_t user)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(fileno(wire->stream), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0)
        return false;
    return peer.uid == user || peer.uid == 0;
}

bool wire_send(struct wire *wire, struct buf *line)
{
    record_end(line, 0);
    bool ok = !line->failed && !wire->is_broken;
    for (size_t sent = 0; ok && sent < line->length;) {
        ssize_t count =
            send(fileno(wire->stream), line->data + sent, line->length - sent, MSG_NOSIGNAL);
        ok = count > 0 || errno == EINTR;
        sent += count > 0 ? (size_t)count : 0;
    }
    buf_free(line);
    wire->is_broken = !ok;
    return ok;
}

bool wire_send_word(struct wire *wire, const char *verb, const char *word)
{
    struct buf line = {0};
    record_begin(&line, verb);
    record_word(&line, word);
    return wire_send(wire, &line);
}

bool wire_receive(struct wire *wire, struct record *record)
{
    ssize_t length = getline(&wire->line, &wire->capacity, wire->stream);
    if (length > 0 && record_open(record, wire->line, (size_t)length - 1))
        return true;
    return FAIL(EPIPE, "the mount's daemon went away; `stfs status SOURCE` tells what was saved");
}

bool wire_send_request(struct wire *wire, const struct request *request)
{
    struct buf line = {0};
    record_begin(&line, "request");
    record_number(&line, PROTOCOL);
    fields_write(&line, request);
    return wire_send(wire, &line) || FAIL(EPIPE, "cannot reach the mount's daemon");
}

bool wire_receive_request(struct wire *wire, struct request *request)
{
    struct record record;
    *request = (struct request){"", .on_mount = true};
    if (!wire_receive(wire, &record))
        return false;
    uint64_t protocol = str_eq(record.verb, "request") ? record_next_number(&record) : 0;
    if (!wire_send_word(wire, "hello", STFS_VERSION))
        return FAIL(EPIPE, "the command went away");
    if (protocol != PROTOCOL)
        return FAIL(EINVAL, "this mount is served by another version of stfs; " REMOUNT_ADVICE);
    if (!fields_read(&record, request))
        return false;
    return !record.malformed || FAIL(EINVAL, "the request is malformed");
}

bool wire_peer_has_stopped(const struct wire *wire)
{
    struct pollfd peer = {.fd = fileno(wire->stream), .events = POLLRDHUP};
    return poll(&peer, 1, 0) > 0;
}
