"""A live mount, and the ways to end it."""

import json
import signal

from support import layout
from support.processes import is_mounted

SIGNALS = {"SIGTERM": signal.SIGTERM, "SIGINT": signal.SIGINT}
UNMOUNT_COMMANDS = {"fusermount3": "fusermount3 -u", "umount": "umount"}


class Mount:
    """Works as a path: `mnt / "step.bin"`, `os.listdir(mnt)`."""

    def __init__(self, stfs, path, daemon, log_path):
        self.stfs = stfs
        self.path = path
        self.daemon = daemon
        self._log_path = log_path

    def __fspath__(self):
        return str(self.path)

    def __truediv__(self, name):
        return self.path / name

    @property
    def log(self):
        """What the daemon has written to stderr so far."""
        return self.stfs.without_root(self._log_path.read_text(errors="replace"))

    def read(self):
        return layout.read_model(self.path)

    def write(self, stem, tensor):
        layout.write_tensor(self.path, stem, tensor)

    def sh(self, script):
        """Runs `script` inside the mount. It must succeed without a warning."""
        result = self.stfs.sh(script, cwd=self.path)
        assert result.stderr == "", f"{script!r} warned"
        return result.stdout

    def status(self):
        result = self.stfs.run("status", "--json", self, code=(0, 1))
        status = json.loads(result.stdout)
        assert result.returncode == (1 if status["problems"] else 0)
        return status

    def is_unedited(self):
        """Whether the status has nothing at all to say."""
        status = self.status()
        return not any(status.pop("files").values()) and not any(status.values())

    def problems(self):
        """One line for each problem: `path: message`."""
        return [f"{problem['path']}: {problem['message']}" for problem in self.status()["problems"]]

    def commit(self, *arguments, code=0):
        return self.stfs.run("commit", *arguments, self, code=code)

    def umount(self, *arguments, code=0):
        """Runs `stfs umount`, which either ends the mount or leaves it up."""
        result = self.stfs.run("umount", *arguments, self, code=code)
        assert is_mounted(self.path) == (result.returncode != 0)
        if result.returncode == 0:
            assert self.daemon.wait() == 0, self.log
        return result

    def end_by(self, way):
        """Unmounts by a key of SIGNALS or UNMOUNT_COMMANDS, and returns the daemon's status."""
        if way in SIGNALS:
            self.daemon.send(SIGNALS[way])
        else:
            self.stfs.sh(f'{UNMOUNT_COMMANDS[way]} "$1"', self)
        code = self.daemon.wait()
        assert not is_mounted(self.path)
        return code

    def kill(self):
        """`kill -9`, which leaves the mountpoint stale."""
        self.daemon.killed_on_purpose = True
        self.daemon.send(signal.SIGKILL)
        self.daemon.wait()

    def crash(self):
        """`kill -9`, then clears the mountpoint without involving stfs."""
        self.kill()
        self.stfs.sh('fusermount3 -uz "$1"', self)
