"""Runs the stfs executable for one test, and cleans up after it."""

import contextlib
import itertools
import os
import signal
import subprocess
import threading
from pathlib import Path

from support.mount import Mount
from support.processes import Daemon, children_named, is_mounted, mount_table, wait_until

_START_SECONDS = 30
_STOP_SECONDS = 15
_SANITIZER_OPTIONS = {
    "ASAN_OPTIONS": "abort_on_error=1",
    "UBSAN_OPTIONS": "abort_on_error=1:halt_on_error=1:print_stacktrace=1",
    "TSAN_OPTIONS": "abort_on_error=1:halt_on_error=1:second_deadlock_stack=1:atexit_sleep_ms=0",
}


class MountRefusedError(Exception):
    def __init__(self, code, message):
        super().__init__(f"stfs exited with {code}: {message}")
        self.code = code
        self.message = message


class Stfs:
    """Everything mounted below `root` is unmounted when the `with` block ends."""

    def __init__(self, executable: Path, root: Path, timeout):
        self.executable = executable
        self.root = root
        self._logs = root / "logs"
        self._serial = itertools.count()
        self._daemons = []
        # A call into a hung FUSE daemon ignores signals; only the daemon's death ends it.
        self._watchdog = threading.Timer(timeout or threading.TIMEOUT_MAX, self._kill_children)
        self.environment = {
            **os.environ,
            "LC_ALL": "C.UTF-8",
            "PATH": f"{executable.parent}:{os.environ['PATH']}",
            "XDG_STATE_HOME": str(self._logs),
        }
        for variable, options in _SANITIZER_OPTIONS.items():
            self.environment[variable] = f"{options}:log_path={self._logs}/sanitizer"

    def __enter__(self):
        self._logs.mkdir()
        self._watchdog.start()
        return self

    def __exit__(self, *_):
        self._watchdog.cancel()
        self._unmount_all()
        faults = self._reap_daemons()
        faults += [path.read_text(errors="replace") for path in self._logs.glob("sanitizer.*")]
        for path in sorted(self._logs.glob("daemon.*")):
            print(f"{path.name}:\n{path.read_text(errors='replace')}")
        assert not faults, "\n".join(faults)

    def run(self, *arguments, code=0, cwd=None):
        """Runs `stfs ARGUMENTS`. It must exit with `code`, or with one of a tuple of codes."""
        return self._run([self.executable, *arguments], code, cwd)

    def sh(self, script, *arguments, code=0, cwd=None):
        """Runs a bash script that stops at the first failure, with stfs on its PATH."""
        return self._run(["bash", "-euo", "pipefail", "-c", script, "bash", *arguments], code, cwd)

    def mountpoint(self):
        path = self.root / f"mnt{next(self._serial)}"
        path.mkdir()
        return path

    def mount(self, source, *options, flags=(), at=None, through=()):
        """Mounts with `-f`, each of `options` as a `-o`, and `through` as a command prefix."""
        path = at or self.mountpoint()
        command = [*through, self.executable, source, path, "-f", *flags]
        for option in options:
            command += ["-o", option]
        log_path = self._logs / f"daemon.{next(self._serial)}"
        mount = Mount(self, path, self._spawn(command, log_path), log_path)
        started = wait_until(lambda: is_mounted(path) or mount.daemon.has_exited(), _START_SECONDS)
        assert started, f"stfs neither mounted nor exited: {mount.log}"
        if not mount.daemon.has_exited():
            with contextlib.suppress(OSError):
                os.statvfs(path)  # Returns once the daemon answers, and fails if it gives up.
                return mount
        raise MountRefusedError(mount.daemon.wait(), mount.log)

    def refusal(self, source, *options, at=None):
        """The MountRefusedError of a mount that must fail."""
        try:
            self.mount(source, *options, at=at)
        except MountRefusedError as error:
            return error
        raise AssertionError(f"{source} was mounted")

    def detached_daemons(self):
        """The daemons that went into the background since the last call."""
        known = {daemon.pid for daemon in self._daemons if daemon.exit_code is None}
        found = [Daemon(pid) for pid in children_named(self.executable.name) - known]
        self._daemons += found
        return found

    def without_root(self, message):
        """`root` spells the test's name, whose words must not pass for the message's own."""
        return message.replace(f"{self.root}/", "")

    def _run(self, command, code, cwd):
        result = subprocess.run(
            command,
            cwd=cwd or self.root,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
        result.output = self.without_root(result.stdout + result.stderr)
        expected = code if isinstance(code, tuple) else (code,)
        assert result.returncode in expected, f"{list(map(os.fspath, command))}\n{result.output}"
        return result

    def _spawn(self, command, log_path):
        pid = os.posix_spawnp(
            command[0],
            command,
            self.environment,
            file_actions=[
                (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
                (os.POSIX_SPAWN_OPEN, 1, log_path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600),
                (os.POSIX_SPAWN_DUP2, 1, 2),
            ],
            # Background jobs and nohup ignore signals, and libfuse leaves an ignored one alone.
            setsigdef=[signal.SIGHUP, signal.SIGINT, signal.SIGPIPE, signal.SIGXFSZ],
        )
        self._daemons.append(Daemon(pid))
        return self._daemons[-1]

    def _kill_children(self):
        for pid in children_named(self.executable.name):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def _unmount_all(self):
        for path, (kind, _) in reversed(mount_table().items()):
            if Path(path).is_relative_to(self.root):
                command = ["fusermount3", "-uz"] if kind.startswith("fuse") else ["umount", "-l"]
                subprocess.run([*command, path], check=False)

    def _reap_daemons(self):
        self.detached_daemons()
        faults = []
        for daemon in self._daemons:
            if not wait_until(daemon.has_exited, _STOP_SECONDS):
                daemon.send(signal.SIGKILL)
                daemon.wait()
                faults.append(f"daemon {daemon.pid} outlived its mount")
            elif daemon.exit_code < 0 and not daemon.killed_on_purpose:
                faults.append(f"daemon {daemon.pid} died of signal {-daemon.exit_code}")
        return faults
