#include "cli/daemon.h"

#include <malloc.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/process.h"
#include "cli/advice.h"
#include "commit/commit.h"
#include "control/server.h"
#include "open/arguments.h"
#include "workspace/command.h"
#include "workspace/files.h"

struct daemon {
    struct vfs *vfs;
    const struct invocation *invocation;
    struct session *session;
    sigset_t stop_signals;
    atomic_bool over, has_hung_up;
};

/* The child's end of the pipe on which the parent waits; -1 in the foreground. */
static int ready_pipe = -1;

bool daemon_fork(void)
{
    int ends[2], status;
    if (pipe2(ends, O_CLOEXEC) != 0)
        return FAIL_ERRNO("cannot make a pipe");
    pid_t child = fork();
    if (child < 0)
        return FAIL_ERRNO("cannot start the daemon");
    close(ends[child ? 1 : 0]);
    if (!child) {
        ready_pipe = ends[1];
        return true;
    }
    char byte;
    if (read(ends[0], &byte, 1) == 1)
        _exit(EXIT_OK);
    bool exited = waitpid(child, &status, 0) == child && WIFEXITED(status);
    _exit(exited && WEXITSTATUS(status) ? WEXITSTATUS(status) : EXIT_CANNOT_MOUNT);
}

/* Until now, messages and Ctrl-C have reached the terminal that started it. */
static void detach(void *context)
{
    struct daemon *daemon = context;
    if (ready_pipe < 0)
        return;
    advise_first_steps(daemon->invocation, workspace_options(daemon->vfs->ws)->read_only);
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (setsid() < 0 || chdir("/") != 0 || null < 0)
        notice("cannot detach from the terminal: %s", strerror(errno));
    report_to_syslog();
    for (int fd = STDIN_FILENO; null > STDERR_FILENO && fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
    if (null > STDERR_FILENO)
        close(null);
    if (write(ready_pipe, "", 1) != 1)
        notice("the command that mounted has gone");
    close(ready_pipe);
}

static void announce_changes(void *context)
{
    struct daemon *daemon = context;
    session_announce_changes(daemon->session);
    /* A command on a large model needs much more memory than the mount does. */
    malloc_trim(0);
}

static void stop_serving(void *context)
{
    struct daemon *daemon = context;
    session_stop(daemon->session);
}

static bool has_option(void *context, const char *spelling)
{
    struct daemon *daemon = context;
    struct workspace *ws = daemon->vfs->ws;
    /* A mount can fall back to reading, and a commit can give it another output. */
    if (str_eq(spelling, "ro") || str_eq(spelling, "rw"))
        return workspace_options(ws)->read_only == str_eq(spelling, "ro");
    if (str_eq(spelling, "stage="))
        return !workspace_options(ws)->stage;
    if (starts_with(spelling, "output=")) {
        workspace_lock_shared(ws);
        const char *output = workspace_setup(ws).output;
        bool same = str_eq(output ? output : "", spelling + strlen("output="));
        workspace_unlock_shared(ws);
        return same;
    }
    VEC_EACH (given, &daemon->invocation->options)
        if (str_eq(given->spelling, spelling))
            return true;
    return false;
}

static void *await_signal(void *context)
{
    struct daemon *daemon = context;
    int number;
    if (sigwait(&daemon->stop_signals, &number) == 0 && !daemon->over) {
        /* A terminal that closes, or a logout, is no request to save. */
        daemon->has_hung_up = number == SIGHUP;
        /* A file that was closed just now may not have been released yet. */
        if (command_begin(daemon->vfs->ws))
            command_end(daemon->vfs->ws);
        session_stop(daemon->session);
    }
    return NULL;
}

/* These signals stay blocked in every thread to the end, so that none can cut a commit short. */
static void block_signals(sigset_t *signals)
{
    struct sigaction hangup;
    sigemptyset(signals);
    sigaddset(signals, SIGTERM);
    sigaddset(signals, SIGINT);
    if (sigaction(SIGHUP, NULL, &hangup) != 0 || hangup.sa_handler != SIG_IGN)
        sigaddset(signals, SIGHUP);
    pthread_sigmask(SIG_BLOCK, signals, NULL);
    signal(SIGPIPE, SIG_IGN);
}

static void tell_of_kept_edits(struct setup setup)
{
    AUTO_BUF struct buf target = {0};
    AUTO_BUF struct buf saving = {0};
    buf_saving_options(&saving, setup);
    if (!buf_own_arguments(&target, setup) || !buf_ok(&saving)) {
        notice("the edits stay staged in %s", setup.stage->folder);
        return;
    }
    notice("the edits stay staged in %s: `stfs commit %s%s` saves them, `stfs status %s` lists "
           "them, and with those arguments a mount resumes them and `stfs discard` drops them",
           setup.stage->folder, target.data, saving.data, target.data);
}

static bool sync_edits(struct workspace *ws)
{
    workspace_enter_gate(ws);
    bool is_synced =
        workspace_standing(ws)->frozen || !workspace_has_journal(ws) || files_sync_history(ws);
    workspace_leave_gate(ws);
    return is_synced;
}

static bool keep_edits(struct workspace *ws)
{
    if (!sync_edits(ws))
        return false;
    if (workspace_has_journal(ws))
        tell_of_kept_edits(workspace_setup(ws));
    else if (setup_awaits_output(workspace_setup(ws)))
        notice("%s has not been written", workspace_setup(ws).output);
    return true;
}

static bool end_after_abort(struct workspace *ws)
{
    if (!sync_edits(ws))
        notice_last_error();
    return (!workspace_has_journal(ws) && !setup_awaits_output(workspace_setup(ws))) ||
           FAIL(EIO, "the connection to the kernel was aborted, so nothing is committed");
}

static bool keep_or_commit(struct workspace *ws, enum session_end end, bool wants_to_keep)
{
    if (wants_to_keep && !workspace_standing(ws)->frozen)
        return keep_edits(ws);
    if (end == SESSION_ABORTED)
        return end_after_abort(ws);
    return commit(ws, (struct commit_request){.last = true, .unattended = true});
}

static enum exit_status commit_at_last(struct daemon *daemon, enum session_end end,
                                       const struct server *server)
{
    struct workspace *ws = daemon->vfs->ws;
    if (end == SESSION_UNMOUNTED)
        vfs_release_closed(daemon->vfs);
    /* `umount --discard` wants no output either. */
    if (server_saw_discard(server) && !workspace_standing(ws)->frozen && !workspace_has_journal(ws))
        return EXIT_OK;
    if (keep_or_commit(ws, end, daemon->has_hung_up || server_saw_keep(server)))
        return EXIT_OK;
    notice_last_error();
    if (workspace_has_journal(ws))
        tell_of_kept_edits(workspace_setup(ws));
    return EXIT_EDITS_KEPT;
}

static enum exit_status serve(struct daemon *daemon, struct server *server, pthread_t watcher)
{
    struct workspace *ws = daemon->vfs->ws;
    enum session_end end = session_serve(daemon->session);
    daemon->over = true;
    pthread_kill(watcher, SIGINT);
    const struct reporter *reporter = server_drain(server);
    pthread_join(watcher, NULL);

    locks_set_idle(workspace_locks(ws), false);
    report_redirect(reporter);
    enum exit_status status = commit_at_last(daemon, end, server);
    vfs_free(daemon->vfs);
    session_free(daemon->session);
    /* The model is unlocked before the client hears of the end, so it can mount again at once. */
    workspace_close(ws);
    report_redirect(NULL);
    server_finish(server, status);
    return status;
}

enum exit_status daemon_run(struct vfs *vfs, const struct invocation *invocation)
{
    struct daemon daemon = {vfs, invocation};
    struct session_options options = invocation->session;
    struct server_hooks hooks = {announce_changes, stop_serving, has_option, &daemon};
    struct server *server = NULL;
    pthread_t watcher;
    /* Each command runs in a new thread, and an arena for each would keep all that it has freed. */
    mallopt(M_ARENA_MAX, 1);
    block_signals(&daemon.stop_signals);
    locks_set_idle(workspace_locks(vfs->ws), true);
    options.on_ready = detach;
    options.context = &daemon;
    daemon.session = session_mount(vfs, &options);
    if (daemon.session)
        server = server_start(vfs->ws, session_mount_entry(daemon.session), hooks);
    if (server && thread_start(&watcher, await_signal, &daemon))
        return serve(&daemon, server, watcher);
    notice_last_error();
    if (daemon.session)
        session_abandon(daemon.session);
    if (server) {
        server_drain(server);
        server_finish(server, EXIT_CANNOT_MOUNT);
    }
    session_free(daemon.session);
    vfs_free(vfs);
    workspace_close(vfs->ws);
    return EXIT_CANNOT_MOUNT;
}
