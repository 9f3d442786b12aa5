"""Parts of tensors: reading one by its path, and committing a model that is made of them."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..bench import Bench
from ..cache import warm
from ..content import GIB, data_start, expect, read_header, tensor_names
from ..figures import Figure, duration, memory
from ..inputs import ONLY_TENSOR
from ..process import Sample, Stopwatch
from .commits import full_copy

Matrix = NDArray[np.uint16]
ROW_READS = 2000
LAYERS = 7


def matrix(model: Path, name: str) -> Matrix:
    entry = read_header(model)[name]
    offset = data_start(model) + entry["data_offsets"][0]
    return np.memmap(model, np.uint16, "r", offset, tuple(entry["shape"]))


def row(bench: Bench) -> Iterator[Figure]:
    """Open, read and close 2,000 rows of a 1 GiB tensor as `.as/bin/NAME@ROW.bin`, counting from
    its start or from its end. Each row is read once, so the kernel has cached none."""
    model = bench.inputs.one_tensor(GIB)
    rows = matrix(model, ONLY_TENSOR)
    count = min(ROW_READS, len(rows))

    def read(numbers: range, _round: int) -> Sample:
        warm(model)
        with bench.mount(model, "-o", "ro") as mount:
            watch = Stopwatch()
            found = [(mount.path / f".as/bin/{ONLY_TENSOR}@{n}.bin").read_bytes() for n in numbers]
            seconds = watch.seconds()
        expect(found == [rows[n].tobytes() for n in numbers], "stfs gives those rows")
        return mount.sample(seconds)

    first, last = range(count), range(len(rows) - count, len(rows))
    series = bench.race({"last rows": partial(read, last), "first rows": partial(read, first)})
    # The allowance is for noise.
    yield duration("last rows", series["last rows"], series["first rows"], 1.1)


def transformer(bench: Bench) -> Path:
    """1 GiB, with the matrices of a Llama that is 2,048 wide."""
    width = max(8, round(2048 * bench.inputs.scale**0.5))
    shapes = {"embed.weight": (16 * width, width)}
    for layer in range(LAYERS):
        shapes |= {f"{layer}.{part}_proj.weight": (width, width) for part in "qkvo"}
        shapes |= {f"{layer}.{part}_proj.weight": (4 * width, width) for part in ("gate", "up")}
        shapes[f"{layer}.down_proj.weight"] = (width, 4 * width)
    return bench.inputs.model("transformer", shapes)


def operate(
    bench: Bench, parts: dict[str, str], judge: Callable[[str, Matrix], Matrix], number: int
) -> Sample:
    original = transformer(bench)
    model = bench.private_copy(original)
    warm(model)
    with bench.mount(model) as mount:
        for name, selector in parts.items():
            mount.run(bench.stfs, "set", mount.path, name, f"{name}@{selector}")
    for name in tensor_names(original) if number == 0 else []:
        expected = judge(name, matrix(original, name))
        expect(np.array_equal(matrix(model, name), expected), f"the commit holds the new {name}")
    model.unlink()
    return mount.sample(mount.total_seconds)


def surgery(bench: Bench) -> Iterator[Figure]:
    """Keep three quarters of every MLP of a 1 GiB model, or transpose all its matrices, from the
    start of the mount command to the return of `stfs umount`."""
    original = transformer(bench)
    kept = 3 * matrix(original, "embed.weight").shape[1]
    pruning = {
        "{}.gate_proj.weight": f":{kept}",
        "{}.up_proj.weight": f":{kept}",
        "{}.down_proj.weight": f":,:{kept}",
    }

    def pruned(name: str, values: Matrix) -> Matrix:
        if "down" in name:
            return values[:, :kept]
        return values[:kept] if "gate" in name or "up" in name else values

    copying = "`cp` + fsync"
    series = bench.race(
        {
            "prune": partial(operate, bench, pruning, pruned),
            copying: lambda _: full_copy(original, bench.scratch / "output"),
            "transpose": partial(operate, bench, {"{}": "T"}, lambda _, values: values.T),
        }
    )
    for name, at_most in (("prune", 1.3), ("transpose", 2)):
        yield duration(name, series[name], series[copying], at_most)
        yield memory(series[name], 100)
