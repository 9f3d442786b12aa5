"""Small file operations that many tests need."""

import contextlib
import os
from pathlib import Path


def names(folder):
    return sorted(os.listdir(folder))


def read_at(path, offset, size):
    with open(path, "rb") as file:
        file.seek(offset)
        return file.read(size)


def write_at(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


def close_dead(descriptor):
    """Closes a file of a mount whose daemon is gone, which reports an error but does close."""
    with contextlib.suppress(OSError):
        os.close(descriptor)


def identity(path):
    """Changes whenever the file is written or replaced."""
    status = os.stat(path)
    return status.st_ino, status.st_size, status.st_mtime_ns


def disk_usage(folder: Path):
    return sum(path.lstat().st_blocks * 512 for path in folder.rglob("*"))


def stage_of(target: Path):
    """The default stage of the file that a commit would write."""
    return target.with_name(f".{target.name}.stfs")


def unsaved_of(target: Path):
    return target.with_name(f"{target.name}.unsaved")
