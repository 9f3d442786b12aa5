#include "cli/detach.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/utab.h"
#include "control/client.h"

/* A process that has just exited can hold the mount for a moment longer. */
#define BUSY_PATIENCE (500 * MILLISECOND)

static bool run_quietly(char *program, char *flags, const char *point)
{
    char *const arguments[] = {program, flags, "--", (char *)point, NULL};
    posix_spawn_file_actions_t actions;
    pid_t child;
    int status;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    int error = posix_spawnp(&child, program, &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    errno = error;
    if (error || waitpid(child, &status, 0) != child)
        return FAIL_ERRNO("cannot run %s", program);
    if (!WIFEXITED(status) || WEXITSTATUS(status) != 0)
        return FAIL_CODE(EBUSY);
    return true;
}

static bool try_detach(const struct mount_entry *mount, int flags)
{
    bool lazy = flags & MNT_DETACH;
    if (umount2(mount->point, UMOUNT_NOFOLLOW | flags) == 0)
        return true;
    if (errno != EPERM)
        return FAIL_ERRNO("cannot unmount %s", mount->point);
    /* Only umount(8) can clear a user's line from utab. With -i it does not call stfs back. */
    if (utab_lists(mount) && run_quietly("umount", lazy ? "-il" : "-i", mount->point))
        return true;
    return run_quietly("fusermount3", lazy ? "-uz" : "-u", mount->point);
}

bool detach_mount(const struct mount_entry *mount, int flags)
{
    const char *point = mount->point;
    char start[PATH_MAX];
    bool inside = getcwd(start, sizeof start) && path_within(start, point);
    if (inside && chdir("/") != 0)
        return FAIL_ERRNO("cannot leave %s", point);
    int64_t deadline = clock_steady() + BUSY_PATIENCE;
    while (!try_detach(mount, flags)) {
        if (last_error()->code != EBUSY)
            return false;
        if (inside)
            return FAIL(EBUSY, "cannot unmount %s from inside it; `cd` out of it and try again",
                        point);
        if (clock_steady() > deadline)
            return FAIL(EBUSY,
                        "cannot unmount %s: it is busy; close the programs and shells that use it "
                        "(`fuser -vm` lists them) and try again",
                        point);
        clock_sleep(20 * MILLISECOND);
    }
    utab_forget(mount);
    return true;
}

enum exit_status unmount_and_wait(struct wire *wire, const struct mount_entry *mount,
                                  const struct request *request)
{
    enum exit_status status = client_ask(wire, request, NULL);
    if (status != EXIT_OK)
        return status;
    if (detach_mount(mount, 0))
        return client_await_end(wire);
    if (request->discard)
        error_append("the edits have been discarded already");
    return exit_with(EXIT_CANNOT_MOUNT);
}
