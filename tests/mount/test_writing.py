"""Ways to change a tensor's bytes, and what open files see meanwhile."""

import ctypes
import errno
import mmap
import os

import numpy as np
import pytest

from support import files, reference
from support.models import KIB, MIB, Model, Tensor


@pytest.mark.parametrize("size", [10 * KIB + 1, 20 * MIB + 3], ids=["small", "large"])
class TestWaysToWrite:
    @pytest.fixture
    def model(self, size):
        neighbour = Tensor.of_bytes(b"\xff" * 5)
        return Model({"before": neighbour, "w": Tensor.random("U8", [size]), "after": neighbour})

    def test_scattered_writes(self, mnt, model, source, size):
        untouched = files.identity(source)
        edits = [(0, b"a"), (4094, b"cross"), (4096, b"over" * KIB), (size - 2, b"zz")]
        for offset, data in edits:
            files.write_at(mnt / "w.bin", offset, data)
            model.patch("w", offset, data)
        assert mnt.read() == model
        assert files.identity(source) == untouched
        mnt.umount()
        assert reference.load(source) == model

    @pytest.mark.parametrize("msync", [True, False], ids=["msync", "munmap"])
    def test_shared_mapping(self, mnt, model, source, size, msync):
        with open(mnt / "w.bin", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
            file.close()
            for offset in (1, size // 2, size - 4):
                mapping[offset : offset + 4] = b"mmap"
                model.patch("w", offset, b"mmap")
            if msync:
                mapping.flush()
        mnt.umount()
        assert reference.load(source) == model

    def test_mappings_and_descriptors_agree(self, mnt):
        with open(mnt / "w.bin", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
            mapping[0:4] = b"map1"
            assert files.read_at(mnt / "w.bin", 0, 4) == b"map1"
            files.write_at(mnt / "w.bin", 4, b"file")
            assert mapping[0:8] == b"map1file"
            mapping[8:12] = b"map2"
        assert files.read_at(mnt / "w.bin", 0, 12) == b"map1filemap2"

    def test_shrinking_then_growing_gives_zeros(self, mnt, model, source, size):
        os.truncate(mnt / "w.bin", 100)
        os.truncate(mnt / "w.bin", size)
        model.patch("w", 100, bytes(size - 100))
        assert mnt.read() == model
        mnt.umount()
        assert reference.load(source) == model


def test_private_mapping_is_no_edit(mnt, source):
    untouched = files.identity(source)
    array = np.memmap(mnt / "layers.0.bias.bin", np.float32, "c")
    array[:] = 1
    del array
    mnt.umount()
    assert files.identity(source) == untouched


def test_append_and_write_past_the_end(mnt, model):
    with open(mnt / "step.bin", "ab") as file:
        file.write(b"tail")
    files.write_at(mnt / "step.bin", 10_000, b"far")
    expected = (model["step"].data + b"tail").ljust(10_000, b"\0") + b"far"
    assert (mnt / "step.bin").read_bytes() == expected


def test_edit_updates_the_mtime_of_that_file_alone(stfs, source):
    os.utime(source, (1000, 1000))
    mnt = stfs.mount(source)
    files.write_at(mnt / "step.bin", 0, b"x")
    assert (mnt / "step.bin").stat().st_mtime > 1000
    assert (mnt / "embed.weight.bin").stat().st_mtime == 1000


def test_unlinked_file_stays_usable_but_is_not_saved(mnt, model, source):
    with open(mnt / "embed.weight.bin", "r+b", buffering=0) as file:
        (mnt / "embed.weight.bin").unlink()
        mnt.write("embed.weight", Tensor.of_bytes(b"successor"))
        file.write(b"ghost")
        file.seek(0)
        assert file.readall() == model["embed.weight"].patched(0, b"ghost").data
        assert os.fstat(file.fileno()).st_nlink == 0
    mnt.umount()
    model["embed.weight"] = Tensor.of_bytes(b"successor")
    assert reference.load(source) == model


def test_open_file_follows_a_rename(mnt, model, source):
    with open(mnt / "step.bin", "r+b") as file:
        (mnt / "step.bin").rename(mnt / "epoch.bin")
        file.write(b"late")
    mnt.umount()
    model.rename("step", "epoch")
    model.patch("epoch", 0, b"late")
    assert reference.load(source) == model


def test_readers_survive_commits(mnt, model):
    """One tensor moves, one is gone from the new file, and one came from the stage."""
    files.write_at(mnt / "layers.0.weight.bin", 0, b"edit")
    model.patch("layers.0.weight", 0, b"edit")
    with (
        open(mnt / "embed.weight.bin", "rb") as moved,
        open(mnt / "layers.1.weight.bin", "rb") as removed,
        open(mnt / "layers.0.weight.bin", "rb") as edited,
        mmap.mmap(moved.fileno(), 0, prot=mmap.PROT_READ) as mapping,
    ):
        for victim in ("layers.1.weight", "step"):
            (mnt / f"{victim}.bin").unlink()
            mnt.commit()
        os.posix_fadvise(edited.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        assert mapping[:] == moved.read() == model["embed.weight"].data
        assert removed.read() == model["layers.1.weight"].data
        assert edited.read() == model["layers.0.weight"].data


def test_rename_flags(mnt, model, source):
    libc = ctypes.CDLL(None, use_errno=True)
    at_cwd, no_replace, exchange = -100, 1, 2
    first, second = (bytes(mnt / f"layers.{i}.weight.bin") for i in (0, 1))

    assert libc.renameat2(at_cwd, first, at_cwd, second, no_replace) == -1
    assert ctypes.get_errno() == errno.EEXIST
    # A filesystem may lack the exchange, but must not take it for a plain rename.
    if libc.renameat2(at_cwd, first, at_cwd, second, exchange) == 0:
        swapped = model["layers.1.weight"], model["layers.0.weight"]
        model["layers.0.weight"], model["layers.1.weight"] = swapped
    else:
        assert ctypes.get_errno() == errno.EINVAL
    mnt.umount()
    assert reference.load(source) == model


def test_hard_links_are_refused(mnt):
    with pytest.raises(PermissionError):
        os.link(mnt / "step.bin", mnt / "twin.bin")
