"""What the kernel knows of this process's children and of the mounts."""

import contextlib
import ctypes
import os
import re
import time
from pathlib import Path

_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans():
    """Makes daemons that detach our children, so that their exit status can be read."""
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0:
        raise OSError(ctypes.get_errno(), "cannot become a subreaper")


def children_named(command):
    """The ids of this process's own children that run `command`, zombies included."""
    found = set()
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(OSError):
            # This fails for all but a child, and is far quicker than reading each one's parent.
            os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            if Path(f"/proc/{pid}/comm").read_text() == f"{command}\n":
                found.add(pid)
    return found


def mount_table():
    """`{mountpoint: (type, options)}`, read without touching any filesystem."""
    table = {}
    for line in os.fsdecode(Path("/proc/self/mounts").read_bytes()).splitlines():
        _, escaped, kind, options, *_ = line.split(" ")
        path = re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), escaped)
        table[path] = (kind, options.split(","))
    return table


def is_mounted(path):
    return str(path) in mount_table()


def wait_until(condition, seconds):
    """Whether `condition()` came true in time."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.002)
    return True


class Daemon:
    """A child process that serves a mount."""

    def __init__(self, pid):
        self.pid = pid
        self.exit_code = None
        self.killed_on_purpose = False

    def has_exited(self):
        if self.exit_code is None:
            pid, status = os.waitpid(self.pid, os.WNOHANG)
            if pid:
                self.exit_code = os.waitstatus_to_exitcode(status)
        return self.exit_code is not None

    def wait(self, seconds=50):
        assert wait_until(self.has_exited, seconds), "the daemon did not exit"
        return self.exit_code

    def send(self, signal_number):
        if not self.has_exited():
            os.kill(self.pid, signal_number)

    def peak_memory(self):
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024


def bytes_read_by(daemon):
    return int(re.search(r"rchar: (\d+)", Path(f"/proc/{daemon.pid}/io").read_text())[1])


def bytes_read(pid):
    """By all threads of the process so far, from files and devices alike."""
    return int(re.search(r"rchar: (\d+)", Path(f"/proc/{pid}/io").read_text())[1])
