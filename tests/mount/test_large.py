"""Tensors and offsets past 2 and 4 GiB, in sparse files."""

import mmap

import pytest

from support import files, reference
from support.models import GIB, MIB, write_sparse

HUGE = 5 * GIB + 3
MARKS = [
    ("huge", 2 * GIB - 2, b"2GiB"),
    ("huge", 4 * GIB - 2, b"4GiB"),
    ("huge", HUGE - 4, b"last"),
    ("tail", 0, b"the tail"),
]


@pytest.fixture
def source(folder):
    layout = {"head": ("U8", [5]), "huge": ("U8", [HUGE]), "tail": ("U8", [8])}
    return write_sparse(folder / "large.safetensors", layout, MARKS)


def test_reads(mnt):
    assert (mnt / "huge.bin").stat().st_size == HUGE
    assert str(HUGE) in (mnt / "huge.json").read_text()
    for name, offset, data in MARKS:
        assert files.read_at(mnt / f"{name}.bin", offset, len(data)) == data
    with open(mnt / "huge.bin", "rb") as file:
        mapping = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    with mapping:
        assert mapping[4 * GIB - 3 : 4 * GIB + 3] == b"\x004GiB\x00"


def test_small_edit_and_rename_copy_nothing(mnt, source):
    memory_before = mnt.daemon.peak_memory()
    files.write_at(mnt / "huge.bin", 4 * GIB + 100, b"edit")
    (mnt / "huge.bin").rename(mnt / "moved.bin")
    assert files.read_at(mnt / "moved.bin", 4 * GIB + 99, 6) == b"\0edit\0"
    assert 0 < files.disk_usage(files.stage_of(source)) < 4 * MIB
    assert mnt.daemon.peak_memory() - memory_before < 64 * MIB
    mnt.umount("--discard")


@pytest.mark.timeout(240)
def test_commit_moves_every_offset(mnt, source):
    files.write_at(mnt / "huge.bin", 4 * GIB + 100, b"edit")
    (mnt / "head.bin").unlink()
    mnt.umount()
    for name, offset, data in [*MARKS, ("huge", 4 * GIB + 99, b"\0edit\0")]:
        assert reference.read_range(source, name, offset, offset + len(data)) == data
