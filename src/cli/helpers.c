#include "cli/helpers.h"

#include <getopt.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/report.h"
#include "cli/detach.h"
#include "cli/judge.h"
#include "cli/options.h"
#include "cli/target.h"
#include "control/client.h"

#define MOUNT_HELPER "mount." FILESYSTEM_TYPE
#define UMOUNT_HELPER "umount." FILESYSTEM_TYPE

enum { HELPER_USAGE = 1, HELPER_FAILED = 32 };

struct helper_flags {
    bool fake_or_force, lazy, sloppy, read_only;
    const char *namespace;
    string_list options;
};

static bool check_not_remount(const char *options)
{
    AUTO_BUF struct buf list = {0};
    buf_printf(&list, ",%s,", options);
    if (!buf_ok(&list))
        return false;
    return !strstr(list.data, ",remount,") ||
           FAIL(EINVAL, "a mount's options cannot be changed; unmount it and mount it again");
}

static enum exit_status mount_helper(struct invocation *invocation, char **operands,
                                     const struct helper_flags *flags)
{
    invocation->command = &mount_command;
    invocation->is_helper = true;
    invocation->sloppy = flags->sloppy;
    if (!VEC_PUSH(&invocation->operands, operands[0]) ||
        !VEC_PUSH(&invocation->operands, operands[1]))
        return exit_with(EXIT_USAGE);
    VEC_EACH (list, &flags->options)
        if (!check_not_remount(*list) || !parse_options(invocation, *list))
            return exit_with(EXIT_USAGE);
    invocation->model.read_only |= flags->read_only;
    enum exit_status verdict = judge_options(invocation);
    if (verdict != EXIT_OK)
        return verdict;
    /* The daemon has one name in `ps`, however it was started. */
    prctl(PR_SET_NAME, "stfs");
    return flags->fake_or_force ? EXIT_OK : mount_command.run(invocation);
}

static bool shares_mount_namespace(const struct wire *wire)
{
    struct ucred daemon;
    socklen_t size = sizeof daemon;
    char path[PATH_MAX];
    struct stat ours, theirs;
    if (getsockopt(fileno(wire->stream), SOL_SOCKET, SO_PEERCRED, &daemon, &size) != 0)
        return false;
    if (!path_format(path, "/proc/%d/ns/mnt", (int)daemon.pid))
        return false;
    if (stat(path, &theirs) != 0 || stat("/proc/self/ns/mnt", &ours) != 0)
        return false;
    return ours.st_ino == theirs.st_ino;
}

static enum exit_status detach_only(const struct mount_entry *mount, int flags)
{
    return detach_mount(mount, flags) ? EXIT_OK : exit_with(EXIT_CANNOT_MOUNT);
}

static enum exit_status umount_helper(struct invocation *invocation, char **operands,
                                      const struct helper_flags *flags)
{
    struct mount_entry mount;
    CLEANUP(wire_close) struct wire wire = {0};
    int how = (flags->lazy ? MNT_DETACH : 0) | (flags->fake_or_force ? MNT_FORCE : 0);
    if (!VEC_PUSH(&invocation->operands, operands[0]))
        return exit_with(EXIT_CANNOT_MOUNT);
    if (!find_mount_at(operands[0], &mount))
        return umount_command.run(invocation);
    /* -l and -f are for a daemon that hangs, and a bind mount ends without the daemon. */
    if (how || mounts_count(&mount) > 1)
        return detach_only(&mount, how);
    if (!client_connect(&wire, &mount)) {
        if (mount_is_stale(&mount))
            return umount_command.run(invocation);
        if (last_error()->code != ECONNREFUSED)
            return exit_with(EXIT_CANNOT_MOUNT);
        notice("%s, so this does not wait for the commit", last_error()->message);
        return detach_only(&mount, 0);
    }
    /* A container's copy of the mount must go without ending the original. */
    if (!shares_mount_namespace(&wire))
        return detach_only(&mount, 0);
    return unmount_and_wait(&wire, &mount, &(struct request){VERB_UNMOUNT, .unattended = true});
}

static bool parse_flags(struct helper_flags *flags, int count, char **arguments)
{
    for (int letter; (letter = getopt(count, arguments, "flnrsvN:o:t:")) != -1;) {
        if (letter == '?')
            return false;
        flags->fake_or_force |= letter == 'f';
        flags->lazy |= letter == 'l';
        flags->sloppy |= letter == 's';
        flags->read_only |= letter == 'r';
        if (letter == 'o' && !VEC_PUSH(&flags->options, optarg))
            return false;
        if (letter == 'N')
            flags->namespace = optarg;
    }
    return true;
}

static bool enter_namespace(const char *path)
{
    AUTO_CLOSE struct file namespace = NO_FILE;
    if (!file_open(&namespace, path, O_RDONLY, 0))
        return false;
    return setns(namespace.fd, CLONE_NEWNS) == 0 || FAIL_ERRNO("cannot enter %s", path);
}

bool is_helper_name(const char *program)
{
    return str_eq(path_name(program), MOUNT_HELPER) || str_eq(path_name(program), UMOUNT_HELPER);
}

int run_helper(int count, char **arguments)
{
    bool mounting = str_eq(path_name(arguments[0]), MOUNT_HELPER);
    struct helper_flags flags = {0};
    struct invocation invocation = {0};
    /* The operands come first, where this setting would end the flags. */
    unsetenv("POSIXLY_CORRECT");
    if (!parse_flags(&flags, count, arguments) || count - optind != (mounting ? 2 : 1) ||
        (!mounting && flags.options.count)) {
        fprintf(stderr, "Usage: %s\nSee `man " MOUNT_HELPER "`.\n",
                mounting ? "mount -t " FILESYSTEM_TYPE " [-o OPTIONS] SOURCE MOUNTPOINT"
                         : "umount [-l] [-f] MOUNTPOINT");
        free(flags.options.items);
        return HELPER_USAGE;
    }
    enum exit_status status;
    if (flags.namespace && !enter_namespace(flags.namespace))
        status = exit_with(EXIT_CANNOT_MOUNT);
    else if (mounting)
        status = mount_helper(&invocation, arguments + optind, &flags);
    else
        status = umount_helper(&invocation, arguments + optind, &flags);
    invocation_free(&invocation);
    free(flags.options.items);
    if (status == EXIT_OK)
        return 0;
    return status == EXIT_USAGE ? HELPER_USAGE : HELPER_FAILED;
}
