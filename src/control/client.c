#include "control/client.h"

#include <signal.h>
#include <unistd.h>

#include "base/report.h"
#include "base/terminal.h"
#include "control/fields.h"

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

/* How long an interrupted command waits for each word from the daemon. */
enum { INTERRUPTED_PATIENCE_SECONDS = 2 };

static volatile sig_atomic_t asking_fd, caught_signal;

/* The answer still comes, so the user learns whether the work was stopped or was done already. */
static void cancel_request(int number)
{
    int kept = errno;
    struct timeval patience = {.tv_sec = INTERRUPTED_PATIENCE_SECONDS};
    caught_signal = number;
    /* If either fails, a second signal still ends the process, and that cancels too. */
    setsockopt(asking_fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    shutdown(asking_fd, SHUT_WR);
    errno = kept;
}

static enum exit_status report_silence(void)
{
    if (caught_signal)
        notice("interrupted before the daemon answered; `stfs status` tells how things stand");
    else
        notice_last_error();
    return EXIT_EDITS_KEPT;
}

static enum exit_status forward_answer(struct wire *wire, struct buf *answer)
{
    for (struct record record; wire_receive(wire, &record);) {
        if (str_eq(record.verb, "exit"))
            return (enum exit_status)record_next_number(&record);
        const char *text = record_next_word(&record);
        if (str_eq(record.verb, "out") && answer) {
            buf_str(answer, text);
        } else if (str_eq(record.verb, "out")) {
            terminal_print(stdout, text);
        } else if (str_eq(record.verb, "notice")) {
            notice("%s", text);
        } else if (str_eq(record.verb, "progress")) {
            uint64_t done = record_next_number(&record);
            process_reporter.progress(NULL, text, done, record_next_number(&record));
        }
    }
    return report_silence();
}

static enum exit_status ask(struct wire *wire, const struct request *request, struct buf *answer)
{
    struct record greeting;
    if (!wire_send_request(wire, request) || !wire_receive(wire, &greeting))
        return report_silence();
    if (!str_eq(greeting.verb, "hello"))
        return exit_refusing("this mount is served by another version of stfs; " REMOUNT_ADVICE);
    bool is_this_version = str_eq(record_next_word(&greeting), STFS_VERSION);
    enum exit_status status = forward_answer(wire, answer);
    if (status == EXIT_USAGE && !is_this_version)
        notice("to have this version of stfs serve the mount, unmount it and mount it again");
    return status;
}

static void drop_notice(void *context, const char *line)
{
}

enum exit_status client_query(struct wire *wire, const struct request *request, struct buf *answer)
{
    report_redirect(&(struct reporter){drop_notice, process_reporter.progress});
    enum exit_status status = ask(wire, request, answer);
    report_redirect(NULL);
    return status;
}

enum exit_status client_ask(struct wire *wire, const struct request *request, struct buf *answer)
{
    asking_fd = fileno(wire->stream);
    handle_stop_signals(cancel_request, (int)SA_RESETHAND);
    enum exit_status status = ask(wire, request, answer);
    handle_stop_signals(SIG_DFL, 0);
    if (!caught_signal)
        return status;
    bool is_whole_job = !answer && !has_word(VERB_UNMOUNT " " VERB_CONFIRM, request->verb);
    if (status == EXIT_OK && is_whole_job) {
        notice("the interrupt came too late: the command has done its work");
        return status;
    }
    if (status == EXIT_OK)
        notice("interrupted; the mount stays up");
    /* Dying of the signal stops the script that ran the command too. */
    fflush(stdout);
    raise(caught_signal);
    return EXIT_EDITS_KEPT;
}

enum exit_status client_await_end(struct wire *wire)
{
    /* The daemon may have noticed the unmount, and answered, already. */
    wire_send_word(wire, "unmounted", "");
    return forward_answer(wire, NULL);
}
