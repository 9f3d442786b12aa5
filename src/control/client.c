#include "control/client.h"

#include <unistd.h>

#include "base/report.h"

bool client_connect(struct wire *wire, const struct mount_entry *mount)
{
    struct sockaddr_un address;
    socklen_t length = wire_address(mount, &address);
    if (geteuid() != mount->owner && geteuid() != 0)
        return FAIL(EPERM, "%s was mounted by another user (uid %u)", mount->point,
                    (unsigned)mount->owner);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return FAIL_ERRNO("cannot make a socket");
    if (!wire_open(wire, fd))
        return false;
    if (connect(fd, (struct sockaddr *)&address, length) == 0 && wire_peer_is(wire, mount->owner))
        return true;
    wire_close(wire);
    return FAIL(ECONNREFUSED, "cannot reach the daemon of %s", mount->point);
}

static enum exit_status relay_answer(struct wire *wire)
{
    for (struct record record; wire_receive(wire, &record);) {
        if (str_eq(record.verb, "exit"))
            return (enum exit_status)record_next_number(&record);
        const char *text = record_next_word(&record);
        if (str_eq(record.verb, "out")) {
            fputs(text, stdout);
        } else if (str_eq(record.verb, "notice")) {
            notice("%s", text);
        } else if (str_eq(record.verb, "progress")) {
            uint64_t done = record_next_number(&record);
            process_reporter.progress(NULL, text, done, record_next_number(&record));
        }
    }
    notice_last_error();
    return EXIT_EDITS_KEPT;
}

enum exit_status client_ask(struct wire *wire, const struct request *request)
{
    if (wire_send_request(wire, request))
        return relay_answer(wire);
    notice_last_error();
    return EXIT_EDITS_KEPT;
}

enum exit_status client_await_end(struct wire *wire)
{
    /* The daemon may have noticed the unmount, and answered, already. */
    wire_send_word(wire, "unmounted", "");
    return relay_answer(wire);
}
