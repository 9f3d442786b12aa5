"""Overwriting one large tensor."""

import os
from collections.abc import Iterable, Iterator
from itertools import cycle
from pathlib import Path

from ..bench import Bench, Series
from ..cache import warm
from ..content import GIB, KIB, PAGE, data_start, digest, read_range
from ..figures import Figure, speed
from ..inputs import MODEL, ONLY_TENSOR, random_bytes
from ..process import Sample, Stopwatch

DISTINCT_BLOCKS = 7


def write_blocks(path: Path, offsets: Iterable[int], block: int, seed: int) -> float:
    """Returns the seconds from open to close. dd's time would include reading its input."""
    blocks = [random_bytes(block, seed * DISTINCT_BLOCKS + n) for n in range(DISTINCT_BLOCKS)]
    watch = Stopwatch()
    with path.open("r+b", buffering=0) as file:
        descriptor = file.fileno()
        for offset, data in zip(offsets, cycle(blocks)):
            os.pwrite(descriptor, data, offset)
    return watch.seconds()


def race_writers(bench: Bench, block: int, *baselines: str) -> dict[str, Series]:
    model = bench.inputs.one_tensor(GIB)
    source, copy = bench.private_copy(model, "source"), bench.private_copy(model)
    size = (model.stat().st_size - data_start(model)) // block * block

    # Baselines write from the start of their copy, so that their writes too are aligned.
    def write(path: Path, number: int) -> Sample:
        seconds = write_blocks(path, range(0, size, block), block, seed=number)
        return Sample(seconds, result=digest(read_range(path, 0, size)) if number == 0 else None)

    def stfs(number: int) -> Sample:
        warm(source)
        with bench.mount(source, discard=True) as mount:
            got = write(mount.path / f"{ONLY_TENSOR}.bin", number)
        return mount.sample(got.seconds, got.result)

    def native(number: int) -> Sample:
        warm(copy)
        return write(copy, number)

    def new_file(number: int) -> Sample:
        path = bench.scratch / "new"
        path.touch()
        sample = write(path, number)
        path.unlink()
        return sample

    def bindfs(number: int) -> Sample:
        warm(copy)
        with bench.mount_bindfs(copy.parent) as mount:
            got = write(mount.path / MODEL, number)
        return mount.sample(got.seconds, got.result)

    peers = {"native": native, "a new file": new_file, "bindfs": bindfs}
    return bench.race({"stfs": stfs} | {name: peers[name] for name in baselines}, slow={"bindfs"})


def overwrite(bench: Bench) -> Iterator[Figure]:
    """Overwrite a 1 GiB tensor in place by `pwrite`, from `open` to `close`. Nobody syncs.
    A new file needs new pages in the cache, as staged bytes do."""
    series = race_writers(bench, 128 * KIB, "native", "a new file")
    yield speed("128 KiB writes", series["stfs"], series["native"], None)
    yield speed("128 KiB writes", series["stfs"], series["a new file"], None)
    series = race_writers(bench, PAGE, "bindfs")
    yield speed("4 KiB writes", series["stfs"], series["bindfs"], 1)
