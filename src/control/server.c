#include "control/server.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/process.h"

/* The daemon of a read-only mount that has just ended may still hold the name. */
#define BIND_PATIENCE (2 * SECOND)
/* A suspended client must not hold up a commit. */
enum { SEND_TIMEOUT_SECONDS = 5 };

struct client {
    struct server *server;
    struct wire wire;
    pthread_t thread;
    bool awaits_end, discarded, keeps;
    atomic_bool working, done;
};

struct server {
    struct workspace *ws;
    struct server_hooks hooks;
    uid_t owner;
    int listener;
    pthread_t acceptor;
    atomic_bool draining;
    VEC(struct client *) clients; /* the acceptor's alone, until it has been joined */
    struct reporter broadcast;
};

static void send_exit(struct client *client, enum exit_status status)
{
    struct buf line = {0};
    record_begin(&line, "exit");
    record_number(&line, status);
    wire_send(&client->wire, &line);
}

static void send_notice(void *context, const char *line)
{
    struct client *client = context;
    if (!wire_send_word(&client->wire, "notice", line))
        process_reporter.notice(NULL, line);
}

static void send_progress(void *context, const char *label, uint64_t done, uint64_t total)
{
    struct client *client = context;
    struct buf line = {0};
    record_begin(&line, "progress");
    record_word(&line, label);
    record_number(&line, done);
    record_number(&line, total);
    wire_send(&client->wire, &line);
}

static bool has_cancelled(void *context)
{
    struct client *client = context;
    return wire_peer_has_stopped(&client->wire);
}

static enum exit_status confirm_options(const struct server *server, const string_list *options)
{
    VEC_EACH (option, options) {
        if (server->hooks.has_option(server->hooks.context, *option))
            continue;
        notice("the mount does not have -o %s, and this command cannot change that%s", *option,
               starts_with(*option, "output=") ? "; only `stfs commit` and `stfs umount` can, when "
                                                 "they save"
                                               : "; leave the option out");
        return EXIT_USAGE;
    }
    return EXIT_OK;
}

static enum exit_status answer(struct client *client, struct request *request)
{
    struct server *server = client->server;
    AUTO_BUF struct buf out = {0};
    if (!wire_receive_request(&client->wire, request)) {
        if (last_error()->code != EPIPE)
            notice_last_error();
        return EXIT_USAGE;
    }
    if (request->model && !workspace_check_same_folder(server->ws, request->model))
        return exit_with(EXIT_EDITS_KEPT);
    if (str_eq(request->verb, VERB_CONFIRM))
        return confirm_options(server, &request->options);
    client->keeps = request->keep;
    client->working = true;
    enum exit_status status = verb_run(request_find_verb(request->verb), server->ws, request, &out);
    client->working = false;
    server->hooks.after_request(server->hooks.context);
    if (!buf_ok(&out))
        return exit_with(EXIT_EDITS_KEPT);
    /* The output goes as one line, so that the client has it all before a pager can stall it. */
    wire_send_word(&client->wire, "out", out.data);
    return status;
}

static void *serve_client(void *context)
{
    struct client *client = context;
    struct reporter reporter = {send_notice, send_progress, client, has_cancelled};
    struct request request;
    struct record record;
    report_redirect(&reporter);
    enum exit_status status = answer(client, &request);
    report_redirect(NULL);
    request_free(&request);
    send_exit(client, status);
    if (str_eq(request.verb, VERB_UNMOUNT) && status == EXIT_OK) {
        bool confirmed = wire_receive(&client->wire, &record);
        client->awaits_end = confirmed || client->server->draining;
        client->discarded = request.discard;
        if (confirmed)
            client->server->hooks.unmounted(client->server->hooks.context);
    }
    client->done = true;
    return NULL;
}

static void free_client(struct client *client)
{
    wire_close(&client->wire);
    free(client);
}

static void reap_clients(struct server *server)
{
    size_t kept = 0;
    VEC_EACH (client, &server->clients) {
        if ((*client)->done && !(*client)->awaits_end) {
            pthread_join((*client)->thread, NULL);
            free_client(*client);
        } else {
            server->clients.items[kept++] = *client;
        }
    }
    server->clients.count = kept;
}

static bool start_serving(struct client *client, int fd)
{
    struct timeval timeout = {.tv_sec = SEND_TIMEOUT_SECONDS};
    if (!wire_open(&client->wire, fd) || !wire_peer_is(&client->wire, client->server->owner))
        return false;
    if (setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) != 0)
        return false;
    /* The list gets its room first, since a thread that runs must be joined. */
    if (!VEC_RESERVE(&client->server->clients, 1))
        return false;
    return thread_start(&client->thread, serve_client, client);
}

static void admit(struct server *server, int fd)
{
    struct client *client = mem_zeroed(1, sizeof *client);
    if (!client) {
        close(fd);
        return;
    }
    client->server = server;
    if (start_serving(client, fd))
        server->clients.items[server->clients.count++] = client;
    else
        free_client(client);
}

static void *accept_clients(void *context)
{
    struct server *server = context;
    while (!server->draining) {
        int fd = accept4(server->listener, NULL, NULL, SOCK_CLOEXEC);
        reap_clients(server);
        if (fd >= 0)
            admit(server, fd);
        else if (!server->draining)
            clock_sleep(10 * MILLISECOND);
    }
    return NULL;
}

static bool listen_for(struct server *server, const struct mount_entry *mount)
{
    struct sockaddr_un address;
    socklen_t length = wire_address(mount, &address);
    server->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (server->listener < 0)
        return FAIL_ERRNO("cannot make a socket");
    int64_t deadline = clock_steady() + BIND_PATIENCE;
    while (bind(server->listener, (struct sockaddr *)&address, length) != 0) {
        if (errno != EADDRINUSE || clock_steady() > deadline)
            return FAIL_ERRNO("cannot listen on @%s", address.sun_path + 1);
        clock_sleep(MILLISECOND);
    }
    return listen(server->listener, SOMAXCONN) == 0 || FAIL_ERRNO("cannot listen for commands");
}

struct server *server_start(struct workspace *ws, const struct mount_entry *mount,
                            struct server_hooks hooks)
{
    struct server *server = mem_zeroed(1, sizeof *server);
    if (!server)
        return NULL;
    server->ws = ws;
    server->hooks = hooks;
    server->owner = mount->owner;
    if (listen_for(server, mount) && thread_start(&server->acceptor, accept_clients, server))
        return server;
    if (server->listener >= 0)
        close(server->listener);
    free(server);
    return NULL;
}

static void broadcast_notice(void *context, const char *line)
{
    struct server *server = context;
    process_reporter.notice(NULL, line);
    VEC_EACH (client, &server->clients)
        if ((*client)->awaits_end)
            wire_send_word(&(*client)->wire, "notice", line);
}

static void broadcast_progress(void *context, const char *label, uint64_t done, uint64_t total)
{
    struct server *server = context;
    process_reporter.progress(NULL, label, done, total);
    VEC_EACH (client, &server->clients)
        if ((*client)->awaits_end)
            send_progress(*client, label, done, total);
}

const struct reporter *server_drain(struct server *server)
{
    server->draining = true;
    shutdown(server->listener, SHUT_RDWR);
    pthread_join(server->acceptor, NULL);
    close(server->listener);
    VEC_EACH (client, &server->clients) {
        /* The request under way would take this shutdown for its client's interrupt. */
        while ((*client)->working)
            clock_sleep(MILLISECOND);
        shutdown(fileno((*client)->wire.stream), SHUT_RD);
        pthread_join((*client)->thread, NULL);
    }
    server->broadcast = (struct reporter){broadcast_notice, broadcast_progress, server};
    return &server->broadcast;
}

bool server_saw_discard(const struct server *server)
{
    VEC_EACH (client, &server->clients)
        if ((*client)->awaits_end && (*client)->discarded)
            return true;
    return false;
}

bool server_saw_keep(const struct server *server)
{
    /* A client may have been killed between its unmount and saying so. Its wish still counts. */
    bool keeps = false;
    VEC_EACH (client, &server->clients) {
        if ((*client)->awaits_end)
            return (*client)->keeps;
        keeps |= (*client)->keeps;
    }
    return keeps;
}

void server_finish(struct server *server, enum exit_status status)
{
    VEC_EACH (client, &server->clients) {
        if ((*client)->awaits_end)
            send_exit(*client, status);
        free_client(*client);
    }
    free(server->clients.items);
    free(server);
}
