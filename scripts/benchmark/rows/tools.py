"""Everyday programs, each run over all tensors of a model."""

import ctypes
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from ..bench import Bench
from ..cache import warm
from ..content import GIB, MIB, digest, read_range, tensor_names
from ..figures import Figure, speed
from ..inputs import COLUMNS, ROW_BYTES, layer_name
from ..process import Failure, Sample, Stopwatch, in_child, run


@dataclass(frozen=True)
class Job:
    files: list[Path]
    twins: Path  # A plain folder that has the same files.
    scratch: Path


def cat(job: Job) -> Sample:
    return Sample(run("sh", "-c", 'cat "$@" > /dev/null', "sh", *job.files).seconds)


def cp(job: Job) -> Sample:
    copies = job.scratch / "copies"
    copies.mkdir()
    seconds = run("cp", *job.files, copies).seconds
    last = copies / job.files[-1].name
    result = digest(read_range(last, 0, last.stat().st_size))
    shutil.rmtree(copies)
    return Sample(seconds, result=result)


def for_each(command: str, job: Job) -> Sample:
    script = f"set -e; for file; do {command}; done"
    return Sample(run("sh", "-c", script, job.twins, *job.files).seconds)


def sha256sum(job: Job) -> Sample:
    finished = run("sha256sum", *job.files)
    return Sample(finished.seconds, result=[line[:64] for line in finished.output.splitlines()])


def load_arrays(job: Job) -> Sample:
    watch = Stopwatch()
    last_values = [float(np.load(path)[-1, -1]) for path in job.files]
    return Sample(watch.seconds(), result=last_values)


def fread_rows(job: Job) -> Sample:
    libc = ctypes.CDLL(None)
    libc.fopen.restype = ctypes.c_void_p
    row = ctypes.create_string_buffer(ROW_BYTES)
    last_rows = []
    watch = Stopwatch()
    for path in job.files:
        stream = ctypes.c_void_p(libc.fopen(bytes(path), b"rb"))
        if not stream:
            raise Failure(f"cannot open {path}")
        while libc.fread(row, ROW_BYTES, 1, stream):
            pass
        libc.fclose(stream)
        last_rows.append(row.raw)
    return Sample(watch.seconds(), result=last_rows)


Tool = Callable[[Job], Sample]
# Each with the ending of the files that it reads, and its target.
TOOLS: dict[str, tuple[Tool, str, float]] = {
    "`cat`": (cat, "bin", 4),
    "`cp`": (cp, "bin", 4),
    "`cmp`": (partial(for_each, 'cmp "$file" "$0/${file##*/}"'), "bin", 1),
    "`sha256sum`": (sha256sum, "bin", 1),
    "`np.load`": (load_arrays, "npy", 1),
    "`fread` by rows": (fread_rows, "bin", 1),
    "`dd bs=4k`": (partial(for_each, 'dd if="$file" of=/dev/null bs=4k status=none'), "bin", 1),
}


def race_tools(
    bench: Bench, model: Path, tools: dict[str, tuple[Tool, str, float]]
) -> Iterator[Figure]:
    names = tensor_names(model)

    def copy_files(folder: Path) -> None:
        with bench.mount(model) as mount:
            run("cp", *mount.path.glob("*.bin"), *mount.path.glob(".as/npy/*"), folder)

    twins = bench.inputs.cached(f"{model.parent.name}-files", copy_files)

    def use(tool: Tool, folder: Path, ending: str) -> Sample:
        job = Job([folder / f"{name}.{ending}" for name in names], twins, bench.scratch)
        return in_child(lambda: tool(job))

    def stfs(tool: Tool, ending: str, _number: int) -> Sample:
        with bench.mount(model) as mount:
            got = use(tool, mount.path / (".as/npy" if ending == "npy" else ""), ending)
        return Sample(got.seconds, result=got.result)

    def bindfs(tool: Tool, ending: str, _number: int) -> Sample:
        with bench.mount_bindfs(twins) as mount:
            got = use(tool, mount.path, ending)
        return Sample(got.seconds, result=got.result)

    for name, (tool, ending, target) in tools.items():
        warm(model, *twins.glob(f"*.{ending}"))
        series = bench.race(
            {"stfs": partial(stfs, tool, ending), "bindfs": partial(bindfs, tool, ending)}
        )
        yield speed(name, series["stfs"], series["bindfs"], target)


def tools(bench: Bench) -> Iterator[Figure]:
    """Each tool over the 64 tensors of 1 GiB of BF16, first read. bindfs shows a folder of the same
    files. `cp` writes to the work folder, `cmp` compares with it, and a row has 8 KiB."""
    yield from race_tools(bench, bench.inputs.layered(GIB), TOOLS)


def few_files(bench: Bench) -> Iterator[Figure]:
    """`dd bs=4k` over eight tensors of 64 MiB, one `dd` each, first read."""
    shape = (bench.inputs.size(64 * MIB) // ROW_BYTES, COLUMNS)
    model = bench.inputs.model("eight", {layer_name(number): shape for number in range(8)})
    yield from race_tools(bench, model, {"`dd bs=4k`": TOOLS["`dd bs=4k`"]})
