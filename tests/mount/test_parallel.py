"""Many readers and writers at once, with commands in between."""

import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import files, reference
from support.models import KIB, MIB, Model, Tensor

pytestmark = pytest.mark.parallel

STRIPE = 64 * KIB + 7
WRITERS = 3


@pytest.fixture
def model():
    sizes = {"first": 1001, "large": 20 * MIB, "small": 200 * KIB, "shared": WRITERS * STRIPE}
    return Model({name: Tensor.random("U8", [size]) for name, size in sizes.items()})


def run_together(workers, background):
    """Repeats each of `background` until all `workers` are done, and returns their results."""
    done = threading.Event()

    def repeat(action):
        action()
        while not done.is_set():
            action()

    with ThreadPoolExecutor(len(workers) + len(background)) as pool:
        loops = [pool.submit(repeat, action) for action in background]
        try:
            results = [future.result() for future in [pool.submit(job) for job in workers]]
        finally:
            done.set()
        for loop in loops:
            loop.result()
    return results


def reader(mnt, name, data):
    generator = random.Random(name)

    def read():
        offset, length = generator.randrange(len(data)), 1 << generator.randrange(20)
        with open(mnt / f"{name}.bin", "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            assert os.pread(file.fileno(), length, offset) == data[offset : offset + length]

    return read


def readers(mnt, model):
    def list_names():
        assert {"large.bin", "small.bin"} <= set(os.listdir(mnt))

    return [list_names, *(reader(mnt, name, model[name].data) for name in ("large", "small"))]


def test_writers_and_readers(mnt, model, source):
    def write_stripe(index):
        generator, start = random.Random(index), index * STRIPE
        stripe = bytearray(model["shared"].data[start : start + STRIPE])
        for _ in range(150):
            data = generator.randbytes(generator.randint(1, 9000))
            offset = generator.randrange(STRIPE - len(data))
            files.write_at(mnt / "shared.bin", start + offset, data)
            stripe[offset : offset + len(data)] = data
            assert files.read_at(mnt / "shared.bin", start, STRIPE) == stripe
        return stripe

    def churn():
        (mnt / "made.tmp").write_bytes(b"churn")
        (mnt / "made.tmp").rename(mnt / "moved.tmp")
        with open(mnt / "moved.tmp", "rb") as file:
            (mnt / "moved.tmp").unlink()
            assert file.read() == b"churn"

    writers = [lambda index=index: write_stripe(index) for index in range(WRITERS)]
    stripes = run_together(writers, [*readers(mnt, model), churn, mnt.status])
    mnt.umount()
    model.patch("shared", 0, b"".join(stripes))
    assert reference.load(source) == model


def test_readers_during_commits_and_discards(stfs, mnt, model, source):
    def edit():
        for size in range(1, 5):
            # A new size in front moves the tensors that are being read.
            model["first"] = Tensor.random("U8", [size * 1000])
            mnt.write("first", model["first"])
            mnt.commit()
            files.write_at(mnt / "shared.bin", 0, b"regretted")
            stfs.run("discard", mnt)

    run_together([edit], readers(mnt, model))
    assert mnt.read() == reference.load(source) == model


@pytest.mark.slow
def test_writes_that_race_with_commits_are_kept(mnt, model, source):
    def write():
        generator = random.Random(0)
        for offset in range(0, 100_000, 1000):
            data = generator.randbytes(100)
            files.write_at(mnt / "shared.bin", offset, data)
            model.patch("shared", offset, data)
            # Gaps let a commit begin, since none does while the file is open.
            time.sleep(generator.uniform(0, 0.01))

    run_together([write], [lambda: mnt.commit(code=(0, 5))])
    mnt.umount()
    assert reference.load(source) == model
