"""Mounts that are undone whatever happens inside them."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .process import Failure, Sample, Skipped, Stopwatch, run, wait_for_daemons


class Mount:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.watch = Stopwatch()
        self.mount_seconds = 0.0
        self.total_seconds = 0.0
        self.command_peak = 0
        self.daemon_peak = 0

    def run(self, *command: object) -> float:
        """Runs a command whose memory counts as the filesystem's. Returns its seconds."""
        finished = run(*command)
        self.command_peak = max(self.command_peak, finished.peak_bytes)
        return finished.seconds

    def sample(self, seconds: float, result: object = None, **extra: float) -> Sample:
        """Call it after unmounting, when the daemon's peak is known."""
        return Sample(seconds, self.daemon_peak + self.command_peak, result, extra)


@contextmanager
def fuse_mount(path: Path, start: list[object], stop: list[object]) -> Iterator[Mount]:
    """Runs `start` and `stop` with the mountpoint as their last word."""
    path.mkdir(exist_ok=True)
    mount = Mount(path)
    try:
        mount.mount_seconds = mount.run(*start, path)
        yield mount
        mount.run(*stop, path)
        mount.total_seconds = mount.watch.seconds()
    except BaseException:
        subprocess.run(["fusermount3", "-uzq", path], check=False)
        raise
    finally:
        mount.daemon_peak = wait_for_daemons()


@contextmanager
def loop_mount(folder: Path, filesystem: str, size: int) -> Iterator[Path]:
    if os.geteuid() != 0:
        raise Skipped("needs root")
    image, path = folder / f"{filesystem}.img", folder / filesystem
    path.mkdir()
    try:
        run("fallocate", "--length", size, image)
        # Without -K, mkfs would make the image sparse again.
        run(f"mkfs.{filesystem}", "-q", "-K", image)
        try:
            # The kernel detaches a loop device that was set up this way when it is unmounted.
            run("mount", "-o", "loop", image, path)
        except Failure as failure:
            raise Skipped(f"cannot mount a loop image: {failure}") from failure
        yield path
    finally:
        if path.is_mount():
            run("umount", "--lazy", path)
        image.unlink(missing_ok=True)
