"""Reading computed bytes in any order, and the guess at how a program reads."""

import ctypes
import os
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support import files
from support.models import KIB, MIB, Model, Tensor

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


@pytest.mark.parametrize(("block", "is_cached"), [("4k", True), ("512k", False)])
def test_only_a_program_that_reads_little_at_a_time_gets_the_page_cache(mnt, block, is_cached):
    mnt.sh("cat a.bin > /dev/null")
    if cached_pages(mnt / "a.bin"):
        pytest.skip("this kernel or libfuse cannot bypass the page cache")
    mnt.sh(f"for name in b c; do dd if=$name.bin of=/dev/null bs={block} status=none; done")
    assert cached_pages(mnt / "b.bin") == 0
    assert (cached_pages(mnt / "c.bin") > 0) == is_cached


def test_a_model_of_small_tensors_gets_the_page_cache(stfs, folder):
    cached = {}
    for size in (4 * KIB, MIB):
        small = {f"w{n}": Tensor.of_bytes(bytes(size)) for n in range(6 * MIB // size)}
        mnt = stfs.mount(Model(small).write(folder / f"{size}.safetensors"))
        mnt.sh(f"rm w0.*; cat .as/model/{size}.safetensors > /dev/null")
        cached[size] = cached_pages(mnt / f".as/model/{size}.safetensors")
    if cached[MIB]:
        pytest.skip("this kernel or libfuse cannot bypass the page cache")
    assert cached[4 * KIB] > 0
