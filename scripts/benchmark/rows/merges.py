"""An adapter of rank 16 on every linear layer, and the mean of two models."""

import json
import math
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from safetensors import safe_open

from .. import mergers
from ..bench import Bench, Series
from ..cache import warm
from ..content import KIB, MIB, PAGE
from ..figures import MB, Figure, duration, memory, peak, speed, verdict
from ..inputs import MODEL, random_bytes
from ..process import Sample, in_child, run
from .commits import full_copy, patch_tensor

LAYERS_IN_A_GIB = 10
PROBED = "model.layers.1.mlp.down_proj.weight"


@dataclass(frozen=True, eq=False)
class Values:
    """Equal to within a few steps of BF16, since PEFT rounds more than once."""

    array: np.typing.NDArray[np.float32]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Values) and np.allclose(self.array, other.array, 2**-6, 2**-12)

    __hash__ = None  # type: ignore[assignment]


@dataclass(frozen=True)
class Job:
    name: str
    flags: list[str]
    second: Path
    peer_name: str
    peer: Callable[[Path, Path, Path], Sample]
    at_least: float


def llama(bench: Bench, seed: int) -> Path:
    layers = bench.inputs.count(LAYERS_IN_A_GIB)
    return bench.inputs.cached(f"llama-{seed}", lambda to: mergers.write_llama(to, layers, seed))


def jobs(bench: Bench, layers: int, other: Path) -> list[Job]:
    adapter = bench.inputs.cached(f"lora-{layers}", lambda to: mergers.write_adapter(to, layers))
    return [
        Job("adapter", ["--lora"], adapter, "PEFT", mergers.with_peft, 4),
        Job("mean", [], other, "mergekit", mergers.with_mergekit, 6),
    ]


def usual_jobs(bench: Bench) -> list[Job]:
    return jobs(bench, bench.inputs.count(LAYERS_IN_A_GIB), llama(bench, 1))


def finish(sample: Sample, output: Path) -> Sample:
    (model,) = output.glob("*.safetensors")
    with safe_open(model, "np") as file:
        values = Values(file.get_tensor(PROBED).astype(np.float32))
    shutil.rmtree(output)
    return replace(sample, result=values)


def merge_and_commit(bench: Bench, base: Path, job: Job) -> Sample:
    output = bench.scratch / "merged"
    with bench.mount(base, "-o", f"output={output}") as mount:
        staging = mount.run(bench.stfs, "merge", mount.path, *job.flags, job.second)
    return finish(mount.sample(mount.total_seconds, staging=staging), output)


def race_job(bench: Bench, base: Path, job: Job) -> Iterator[Figure]:
    output, files = bench.scratch / "merged", [base / MODEL, *job.second.glob("*.safetensors")]

    def stfs(_number: int) -> Sample:
        warm(*files)
        return merge_and_commit(bench, base, job)

    def peer(_number: int) -> Sample:
        warm(*files)
        return finish(in_child(lambda: job.peer(base, job.second, output)), output)

    copying = "`cp` + fsync"
    series = bench.race(
        {"stfs": stfs, copying: lambda _: full_copy(base / MODEL, output), job.peer_name: peer},
        slow={job.peer_name},
    )
    yield duration(f"{job.name}, staging", series["stfs"].phase("staging"), series[copying], 0.1)
    yield speed(f"{job.name}, with the commit", series["stfs"], series[job.peer_name], job.at_least)
    yield replace(memory(series["stfs"], 128), measure=f"{job.name}, peak memory")


def merge(bench: Bench) -> Iterator[Figure]:
    """Merge into a Llama of 1 GiB in BF16: an adapter of rank 16 on every linear layer, or a second
    model by the mean. stfs is timed from the mount to a durable commit. The peers run in a Python
    that has imported them already, and their output is synced."""
    for job in usual_jobs(bench):
        yield from race_job(bench, llama(bench, 0), job)


def read_merged(bench: Bench) -> Iterator[Figure]:
    """Read such a merge through `.as/model` with `dd`. The baseline is the same model with 4 KiB
    changed, which needs no computing."""
    base, staged = llama(bench, 0), usual_jobs(bench)

    def read(job: Job | None, block: int, _number: int) -> Sample:
        warm(base / MODEL, llama(bench, 1) / MODEL)
        with bench.mount(base, "-o", f"output={bench.scratch}/merged", discard=True) as mount:
            if job:
                mount.run(bench.stfs, "merge", mount.path, *job.flags, job.second)
            else:
                patch_tensor(mount.path, PROBED, random_bytes(PAGE, 0))
            done = run("dd", f"if={mount.path}/.as/model/{MODEL}", "of=/dev/null", f"bs={block}")
        return mount.sample(done.seconds)

    for block in (128 * KIB, MIB):
        contenders = {job.name: partial(read, job, block) for job in staged}
        series = bench.race({"edited": partial(read, None, block), **contenders})
        for name in contenders:
            yield speed(f"{name}, `bs={block // KIB}K`", series[name], series["edited"], 0.5)


def write_holes(folder: Path, layers: int) -> Path:
    header, size = {}, 0
    for name, shape in mergers.llama_shapes(layers).items():
        offsets = [size, size := size + 2 * math.prod(shape)]
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": offsets}
    text = json.dumps(header).encode()
    folder.mkdir()
    with (folder / MODEL).open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.truncate(8 + len(text) + size)
    return folder


def tenfold(bench: Bench) -> Iterator[Figure]:
    """The peak memory of those merges and their commits, once each, for 1 GiB and for 10 GiB. The
    models are sparse files of zeros, which take as much computing as any."""
    peaks: dict[str, list[float]] = {}
    for size in (1, 10):
        layers = size * bench.inputs.count(LAYERS_IN_A_GIB)
        base, other = (write_holes(bench.scratch / f"{name}-{size}", layers) for name in "ab")
        for job in jobs(bench, layers, other):
            sample = merge_and_commit(bench, base, job)
            peaks.setdefault(job.name, []).append(peak(Series(job.name, [sample])) / MB)
    for name, (small, large) in peaks.items():
        figures = f"{large:.1f} MB", f"1 GiB: {small:.1f} MB", f"{large / small:.2g}x the memory"
        yield Figure(f"{name}, 10 GiB", *figures, "at most 1.5x", verdict(large <= 1.5 * small))
