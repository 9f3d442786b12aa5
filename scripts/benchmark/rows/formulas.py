"""Formulas on every tensor of a model."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.torch import load_file, save_file

from .. import mergers
from ..bench import Bench
from ..cache import warm
from ..figures import Figure, duration, memory, speed
from ..inputs import MODEL
from ..process import Sample, Stopwatch, in_child
from .commits import full_copy
from .merges import LAYERS_IN_A_GIB, finish, llama

Tensors = dict[str, Any]


@dataclass(frozen=True)
class Job:
    name: str
    arguments: list[str]
    in_torch: Callable[[Tensors], Tensors]
    reduces: bool = False


def clamp(tensors: Tensors) -> Tensors:
    return {name: x.nan_to_num().clamp(-1 / 32, 1 / 32) for name, x in tensors.items()}


def blend(other: Path, layers: int, tensors: Tensors) -> Tensors:
    theirs = load_file(other / MODEL)
    return {
        name: x.lerp(theirs[name], int(name.split(".")[2]) / (layers - 1))
        for name, x in tensors.items()
        if name.startswith("model.layers.")
    }


def project(direction: Path, tensors: Tensors) -> Tensors:
    matrices = {k: x.float() for k, x in tensors.items() if "o_proj" in k or "down_proj" in k}
    d = next(iter(matrices.values())).new_tensor(np.load(direction))
    return {name: (x - d.outer(d @ x)).bfloat16() for name, x in matrices.items()}


def jobs(bench: Bench) -> list[Job]:
    other, direction = llama(bench, 1), bench.scratch / "direction.npy"
    values = np.random.default_rng(0).standard_normal(mergers.HIDDEN, np.float32)
    np.save(direction, values / np.linalg.norm(values))
    outputs = ["*.o_proj.weight", "*.down_proj.weight"]
    return [
        Job("clamp", ["clip(nan_to_num(x), -1 / 32, 1 / 32)"], clamp),
        Job(
            "blend",
            ["x + (b - x) * layer / (layers - 1)", "model.layers.*", f"--let=b={other}"],
            partial(blend, other, bench.inputs.count(LAYERS_IN_A_GIB)),
        ),
        Job(
            "project",
            ["x - outer(d, d @ x)", *outputs, f"--let=d={direction}"],
            partial(project, direction),
            reduces=True,
        ),
    ]


def with_torch(job: Job, base: Path, output: Path) -> Sample:
    output.mkdir()
    watch = Stopwatch()
    tensors = load_file(base / MODEL)
    save_file(tensors | job.in_torch(tensors), output / MODEL, {"format": "pt"})
    with (output / MODEL).open("rb") as file:
        os.fsync(file.fileno())
    return Sample(watch.seconds())


def race_job(bench: Bench, job: Job) -> Iterator[Figure]:
    base, output = llama(bench, 0), bench.scratch / "computed"
    files = [base / MODEL, llama(bench, 1) / MODEL]

    def stfs(_number: int) -> Sample:
        warm(*files)
        with bench.mount(base, "-o", f"output={output}") as mount:
            staging = mount.run(bench.stfs, "calc", mount.path, *job.arguments)
        return finish(mount.sample(mount.total_seconds, staging=staging), output)

    def torch(_number: int) -> Sample:
        warm(*files)
        return finish(in_child(lambda: with_torch(job, base, output)), output)

    copying = "`cp` + fsync"
    series = bench.race(
        {"stfs": stfs, copying: lambda _: full_copy(base / MODEL, output), "PyTorch": torch}
    )
    ours = series["stfs"]
    if not job.reduces:
        yield duration(f"{job.name}, staging", ours.phase("staging"), series[copying], 0.1)
    yield duration(f"{job.name}, with the commit", ours, series[copying], 1.3)
    yield speed(f"{job.name}, with the commit", ours, series["PyTorch"], 4)
    yield replace(memory(ours, 64), measure=f"{job.name}, peak memory")


def formula(bench: Bench) -> Iterator[Figure]:
    """`stfs calc` on a Llama of 1 GiB in BF16: clamp every tensor, blend with a second model along
    the layers, and project a direction out of the output matrices. stfs is timed from the mount to
    a durable commit. PyTorch loads, computes, saves and syncs, in a Python that has imported it."""
    for job in jobs(bench):
        yield from race_job(bench, job)
