"""Reading one large tensor."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from ..bench import Bench, Contender
from ..cache import cached_bytes, evict, warm
from ..content import GIB, KIB, MIB, PAGE, data_start, digest, read_range
from ..figures import Figure, share, speed
from ..inputs import MODEL, ONLY_TENSOR
from ..process import Sample, Stopwatch, run

ADVISED_BLOCK = 512 * KIB

# Takes a file, where the tensor starts in it, and whether to give a result.
Reader = Callable[[Path, int, bool], Sample]


def read_with_dd(block: int, path: Path, start: int, check: bool) -> Sample:
    with path.open("rb") as held:
        # Baselines read the short header too: skipping it would misalign their every read.
        finished = run("dd", f"if={path}", "of=/dev/null", f"bs={block}")
        size = path.stat().st_size - start
        cached = cached_bytes(held.fileno()) / size
    checked = size if block > PAGE else min(size, 64 * MIB)
    result = (size, digest(read_range(path, start, checked, block))) if check else None
    return Sample(finished.seconds, 0, result, {"cached": cached})


def read_mapped(path: Path, start: int, _check: bool) -> Sample:
    watch = Stopwatch()
    total = int(np.memmap(path, np.uint64, "r", offset=start).sum())
    return Sample(watch.seconds(), result=total)


class Readers:
    """The contenders, which all read the same tensor in the same way."""

    def __init__(self, bench: Bench, read: Reader, prepare: Callable[[Path], None] = warm) -> None:
        self.bench, self.read, self.prepare = bench, read, prepare
        self.model = bench.inputs.one_tensor(2 * GIB)
        self.start = data_start(self.model)

    def native(self, number: int) -> Sample:
        self.prepare(self.model)
        return self.read(self.model, self.start, number == 0)

    def stfs(self, *options: str) -> Contender:
        def contender(number: int) -> Sample:
            self.prepare(self.model)
            with self.bench.mount(self.model, *options) as mount:
                got = self.read(mount.path / f"{ONLY_TENSOR}.bin", 0, number == 0)
            return mount.sample(got.seconds, got.result, **got.extra)

        return contender

    def bindfs(self, number: int) -> Sample:
        self.prepare(self.model)
        with self.bench.mount_bindfs(self.model.parent) as mount:
            got = self.read(mount.path / MODEL, self.start, number == 0)
        return mount.sample(got.seconds, got.result, **got.extra)

    def squashfuse(self, number: int) -> Sample:
        image = self.bench.inputs.squashed(self.model)
        self.prepare(image)
        with self.bench.mount_peer("squashfuse", image) as mount:
            got = self.read(mount.path / MODEL, self.start, number == 0)
        return mount.sample(got.seconds, got.result, **got.extra)


def stream(bench: Bench) -> Iterator[Figure]:
    """Stream a 2 GiB tensor by `dd`, first read. stfs's `stat` advises blocks of 512K. The squashfs
    image is uncompressed."""
    for block in (128 * KIB, ADVISED_BLOCK, MIB):
        readers = Readers(bench, partial(read_with_dd, block))
        baselines: dict[str, Contender] = {"native": readers.native}
        if block == ADVISED_BLOCK:
            baselines |= {"bindfs": readers.bindfs, "squashfuse": readers.squashfuse}
        series = bench.race({"stfs": readers.stfs()} | baselines)
        for baseline in baselines:
            yield speed(f"`bs={block // KIB}K`", series["stfs"], series[baseline], None)
        if block == ADVISED_BLOCK:
            yield share("second copy in the page cache", series["stfs"], "cached", series["bindfs"])


def cold(bench: Bench) -> Iterator[Figure]:
    """The same, with the source dropped from the page cache by `posix_fadvise`."""
    readers = Readers(bench, partial(read_with_dd, ADVISED_BLOCK), prepare=evict)
    series = bench.race({"stfs": readers.stfs(), "native": readers.native})
    yield speed("read", series["stfs"], series["native"], None)


def small_reads(bench: Bench) -> Iterator[Figure]:
    """The same from the page cache, by `dd bs=4K`, with no earlier file to learn from."""
    readers = Readers(bench, partial(read_with_dd, PAGE))
    series = bench.race(
        {
            "stfs": readers.stfs(),
            "bindfs": readers.bindfs,
            "kernel_cache": readers.stfs("-o", "kernel_cache"),
        }
    )
    yield speed("4 KiB reads", series["stfs"], series["bindfs"], None)
    yield speed("4 KiB reads, `-o kernel_cache`", series["kernel_cache"], series["bindfs"], None)


def mapped(bench: Bench) -> Iterator[Figure]:
    """Sum that tensor through `numpy.memmap`."""
    readers = Readers(bench, read_mapped)
    series = bench.race({"stfs": readers.stfs(), "bindfs": readers.bindfs})
    yield speed("`numpy.memmap`", series["stfs"], series["bindfs"], 1.3)
