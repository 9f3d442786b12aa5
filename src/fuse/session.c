#include "fuse/internal.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/report.h"
#include "base/shell.h"

#define DEVICE "/dev/fuse"
#define WITHOUT_FUSE \
    "without FUSE, `stfs unpack` and `stfs pack` give the same files in a plain folder"
#define WAKE_SIGNAL SIGUSR2
/* `umount -f` breaks the connection first, and removes the mount a moment later. */
#define FORCED_UNMOUNT_PATIENCE (200 * MILLISECOND)

const char *session_library_version(void)
{
    return fuse_pkgversion();
}

VPRINTF(2) static void forward_log(enum fuse_log_level level, const char *format, va_list args)
{
    char line[1024];
    vsnprintf(line, sizeof line, format, args);
    line[strcspn(line, "\n")] = '\0';
    notice("%s", line);
}

static bool check_device(void)
{
    int fd = open(DEVICE, O_RDWR | O_CLOEXEC);
    if (fd >= 0)
        return close(fd) == 0 || FAIL_ERRNO("cannot close " DEVICE);
    if (errno == ENOENT || errno == ENODEV || errno == ENXIO)
        return FAIL(ENODEV, "this machine has no " DEVICE ", as is common in containers (Docker: "
                            "--device " DEVICE " --cap-add SYS_ADMIN); " WITHOUT_FUSE);
    error_set_errno("cannot open " DEVICE);
    return FAIL_HINT(WITHOUT_FUSE);
}

static void list_options(struct buf *list, const struct session *session)
{
    const struct session_options *options = &session->options;
    buf_option(list, "fsname", options->source);
    buf_str(list, ",subtype=stfs,default_permissions");
    buf_option(list, workspace_options(session->vfs->ws)->read_only ? "ro" : "rw", NULL);
    if (options->debug)
        buf_option(list, "debug", NULL);
    if (options->max_read)
        buf_printf(list, ",max_read=%" PRIu64, options->max_read);
    VEC_EACH (option, &options->libfuse_options)
        buf_option(list, *option, NULL);
}

static bool create(struct session *session)
{
    AUTO_BUF struct buf list = {0};
    list_options(&list, session);
    if (!buf_ok(&list))
        return false;
    char *words[] = {"stfs", "-o", list.data, NULL};
    struct fuse_args args = FUSE_ARGS_INIT(COUNT_OF(words) - 1, words);
    session->fuse = fuse_session_new(&args, &operations, sizeof operations, session);
    fuse_opt_free_args(&args);
    return session->fuse || FAIL(EINVAL, "libfuse refused the options");
}

static void wake(int number)
{
}

static bool mount(struct session *session)
{
    const char *point = session->vfs->mountpoint;
    /* The handler has no SA_RESTART, so that the signal interrupts the loop's wait. */
    struct sigaction action = {.sa_handler = wake};
    if (sigaction(WAKE_SIGNAL, &action, NULL) != 0)
        return FAIL_ERRNO("cannot handle signals");
    if (fuse_session_mount(session->fuse, point) != 0)
        return FAIL(EIO, "cannot mount on %s; " WITHOUT_FUSE, point);
    if (session->options.follows_no_symlinks && !attach_forbid_symlinks(point)) {
        fuse_session_unmount(session->fuse);
        return false;
    }
    if (mounts_find_at(point, &session->mount)) {
        attach_widen_read_ahead(&session->mount);
        compat_prepare(session);
        return true;
    }
    fuse_session_unmount(session->fuse);
    return FAIL(EIO, "cannot find %s in /proc/self/mountinfo; is /proc mounted?", point);
}

struct session *session_mount(struct vfs *vfs, const struct session_options *options)
{
    struct session *session = mem_zeroed(1, sizeof *session);
    if (!session)
        return NULL;
    session->vfs = vfs;
    session->options = *options;
    session->stack_depth = attach_stack_depth(options->source);
    session->server = pthread_self();
    session->backings_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    session->device_lock = (pthread_rwlock_t)PTHREAD_RWLOCK_INITIALIZER;
    if (!options->debug)
        fuse_set_log_func(forward_log);
    if (check_device() && janitor_start(&vfs->janitor, vfs->ws) && create(session) &&
        mount(session))
        return session;
    session_free(session);
    return NULL;
}

const struct mount_entry *session_mount_entry(const struct session *session)
{
    return &session->mount;
}

static bool is_listed(const struct session *session)
{
    return mounts_count(&session->mount) > 0;
}

static bool is_connected(const struct session *session)
{
    struct pollfd device = {.fd = fuse_session_fd(session->fuse)};
    /* Only the kernel's own word counts: a poll that fails says nothing about the connection. */
    return poll(&device, 1, 0) <= 0;
}

static enum session_end how_it_ended(const struct session *session)
{
    if (is_connected(session))
        return session->stopping ? SESSION_STOPPED : SESSION_ABORTED;
    int64_t deadline = clock_steady() + FORCED_UNMOUNT_PATIENCE;
    while (is_listed(session)) {
        if (clock_steady() > deadline)
            return SESSION_ABORTED;
        clock_sleep(5 * MILLISECOND);
    }
    return SESSION_UNMOUNTED;
}

/* Swaps in a descriptor that serves no mount, since libfuse has yet to close one. */
static void disconnect(const struct session *session)
{
    int unused = open(DEVICE, O_RDWR | O_CLOEXEC);
    if (unused < 0 || dup3(unused, fuse_session_fd(session->fuse), O_CLOEXEC) < 0)
        notice("cannot disconnect from " DEVICE ": %s", strerror(errno));
    if (unused >= 0)
        close(unused);
}

void session_abandon(struct session *session)
{
    session->ended = true;
    janitor_stop(&session->vfs->janitor);
    while (session->notifiers)
        clock_sleep(MILLISECOND);
    pthread_rwlock_wrlock(&session->device_lock);
    /* While connected, libfuse unmounts by path, where another filesystem may be by now. */
    bool listed = is_listed(session);
    if (!listed && is_connected(session))
        disconnect(session);
    if (listed || !is_connected(session))
        fuse_session_unmount(session->fuse);
    pthread_rwlock_unlock(&session->device_lock);
}

enum session_end session_serve(struct session *session)
{
    compat_loop(session);
    /* session_stop() may send one more signal, which must interrupt nothing that follows. */
    sigset_t waking;
    sigemptyset(&waking);
    sigaddset(&waking, WAKE_SIGNAL);
    pthread_sigmask(SIG_BLOCK, &waking, NULL);
    /* With a single thread, this one has served requests, and goes on to the last commit. */
    work_set_caller(0);
    splice_cancel();
    session->ended = true;
    enum session_end end = how_it_ended(session);
    session_abandon(session);
    return end;
}

void session_stop(struct session *session)
{
    /* A notification can be waiting for a request, so serving goes on until none is under way. */
    pthread_rwlock_wrlock(&session->device_lock);
    session->stopping = true;
    pthread_rwlock_unlock(&session->device_lock);
    /* The signal is repeated, since one that comes just before the loop waits is lost. */
    while (!session->ended) {
        fuse_session_exit(session->fuse);
        pthread_kill(session->server, WAKE_SIGNAL);
        clock_sleep(MILLISECOND);
    }
}

void session_free(struct session *session)
{
    if (!session)
        return;
    janitor_stop(&session->vfs->janitor);
    if (session->fuse)
        fuse_session_destroy(session->fuse);
    free(session->backings.items);
    free(session);
}
