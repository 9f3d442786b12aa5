"""Reading computed bytes in any order, and the guess at how a program reads."""

import ctypes
import mmap
import os
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support import files, shards
from support.models import KIB, MIB, Model, Tensor
from support.processes import bytes_read

COUNT = 3 * MIB + 17
NAMES = ["a", "b", "c"]
SYS_CACHESTAT = 451


@pytest.fixture
def values():
    return {
        name: np.random.default_rng(seed).standard_normal(COUNT, np.float32)
        for seed, name in enumerate(NAMES)
    }


@pytest.fixture
def model(values):
    return Model({name: Tensor("F32", [COUNT], array.tobytes()) for name, array in values.items()})


def read_in_runs(descriptor, expected, seed):
    """Runs of reads in order, with jumps between them."""
    generator = random.Random(seed)
    for _ in range(12):
        at = generator.randrange(len(expected))
        size = generator.choice([4 * KIB, 100_001, 256 * KIB, 512 * KIB, MIB])
        for _ in range(generator.randrange(1, 16)):
            assert os.pread(descriptor, size, at) == expected[at : at + size], (seed, at, size)
            at += size + generator.choice([0, 0, 0, 0, 300 * KIB])


@pytest.mark.parallel
@pytest.mark.parametrize("readers", [1, 3])
@pytest.mark.parametrize("path", ["b.bin", ".as/model/model.safetensors"])
def test_cast_gives_the_same_bytes_in_any_order(stfs, mnt, values, path, readers):
    stfs.run("cast", mnt, "F16")
    expected = (mnt / path).read_bytes()
    assert values["b"].astype(np.float16).tobytes() in expected
    with open(mnt / path, "rb") as file, ThreadPoolExecutor(readers) as pool:
        list(pool.map(lambda seed: read_in_runs(file.fileno(), expected, seed), range(readers)))


def test_reader_in_order_sees_a_write(stfs, mnt, values):
    stfs.run("cast", mnt, "F16")
    with open(mnt / "a.bin", "rb", buffering=0) as file:
        for _ in range(8):
            file.read(128 * KIB)
        files.write_at(mnt / "a.bin", MIB + 2, b"edit")
        assert file.read(6)[2:] == b"edit"


def test_changed_source_fails_a_reader_in_order(stfs, mnt, source):
    stfs.run("cast", mnt, "F16")
    with open(mnt / "a.bin", "rb", buffering=0) as file:
        for _ in range(8):
            file.read(128 * KIB)
        files.write_at(source, 4 * KIB, b"edit")
        with pytest.raises(OSError, match=r"Stale file handle|Input/output error"):
            file.readall()


def cached_pages(path):
    """Through cachestat, since mapping the file to ask would empty its cache."""
    whole_file, counts = (ctypes.c_uint64 * 2)(), (ctypes.c_uint64 * 5)()
    with path.open("rb") as file:
        if ctypes.CDLL(None).syscall(SYS_CACHESTAT, file.fileno(), whole_file, counts, 0) != 0:
            pytest.skip("this kernel has no cachestat")
    return counts[0]


def require_direct_io(stfs, source):
    mnt = stfs.mount(source, "ro", "direct_io")
    mnt.sh("cat a.bin > /dev/null")
    if cached_pages(mnt / "a.bin"):
        pytest.skip("this kernel or libfuse cannot bypass the page cache")


@pytest.mark.parametrize(("block", "is_cached"), [("4k", True), ("512k", False)])
def test_only_a_program_that_reads_little_at_a_time_keeps_the_page_cache(
    stfs, source, block, is_cached
):
    require_direct_io(stfs, source)
    mnt = stfs.mount(source)
    mnt.sh(f"for name in a b c; do dd if=$name.bin of=/dev/null bs={block} status=none; done")
    cached = [cached_pages(mnt / f"{name}.bin") > 0 for name in NAMES]
    assert cached == [True, is_cached, is_cached]


def test_a_very_large_tensor_is_not_cached_on_a_guess(stfs, source):
    require_direct_io(stfs, source)
    mnt = stfs.mount(source)
    mnt.sh("truncate -s 257M a.bin; dd if=a.bin of=/dev/null bs=512k count=8 status=none")
    assert cached_pages(mnt / "a.bin") == 0
    mnt.umount("--discard")


def load(path):
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE) as mapped:
        return mapped[:]


def test_a_shard_is_computed_once_until_it_is_edited(stfs, folder, model):
    parts = {shards.name(n + 1): Model({name: model[name]}) for n, name in enumerate(NAMES)}
    shards.write(folder, parts)
    mnt = stfs.mount(folder)
    stfs.run("cast", mnt, "F16")
    first, second = (mnt / ".as/model" / shards.name(n) for n in (1, 2))
    before = bytes_read(mnt.daemon.pid)
    loaded = load(first)
    once = bytes_read(mnt.daemon.pid)
    assert 1 <= (once - before) / len(model["a"].data) < 1.5

    load(second)
    files.write_at(mnt / "b.bin", 0, b"edit")
    before = bytes_read(mnt.daemon.pid)
    assert load(first) == loaded
    assert bytes_read(mnt.daemon.pid) - before < 64 * KIB
    assert load(second)[-2 * COUNT :].startswith(b"edit")
