"""Filling, emptying and measuring the page cache of single files."""

import ctypes
import mmap
import os
import struct
from pathlib import Path

from .process import Failure, run

SYS_CACHESTAT = 451


def warm(*paths: Path) -> None:
    for path in paths:
        run("dd", f"if={path}", "of=/dev/null", "bs=1M")


def evict(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        if cached_bytes(file.fileno()) > path.stat().st_size / 100:
            raise Failure(f"{path} stays in the page cache")


def cached_bytes(descriptor: int) -> int:
    """Takes an open file, because opening a file on FUSE may drop its pages."""
    whole_file = ctypes.create_string_buffer(16)
    counts = ctypes.create_string_buffer(40)
    if ctypes.CDLL(None).syscall(SYS_CACHESTAT, descriptor, whole_file, counts, 0) == 0:
        return int(struct.unpack_from("Q", counts.raw)[0]) * mmap.PAGESIZE
    # Linux before 6.5 has only mincore.
    path = os.readlink(f"/proc/self/fd/{descriptor}")
    return int(run("fincore", "--bytes", "--noheadings", "--output=RES", path).output)
