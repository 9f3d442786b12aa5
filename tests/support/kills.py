"""Killing a commit at a chosen system call."""


def commit_until_killed(stfs, folder, call, number, *rules, options=()):
    """Kills `stfs commit` as it starts that system call for the `number`th time, if it does."""
    # LeakSanitizer cannot work in a process that is being traced.
    command = ["strace", "-E", "ASAN_OPTIONS=abort_on_error=1:detect_leaks=0", "-o", "trace"]
    command += [f"-einject={call}:signal=KILL:when={number}", *rules]
    command += ["stfs", "commit", folder, *options]
    return stfs.sh('"$@" || exit', *command, code=(0, 137)).returncode
