"""Whole models, as PyTorch loads and saves them."""

import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from .. import reference
from ..bench import Bench
from ..cache import warm
from ..content import GIB, PAGE, expect, fingerprint, tensor_names
from ..figures import Figure, duration, speed
from ..inputs import MODEL, random_bytes
from ..process import Sample, in_child, run
from .commits import patch_tensor
from .merges import PROBED, llama, usual_jobs


def load(bench: Bench) -> Iterator[Figure]:
    """Load a 2 GiB model of 4 shards through `.as/model`, first read: `load_file`, and a copy of
    every tensor into memory. Edited means that 4 KiB changed in every shard."""
    # A copy, so that an interrupted run cannot leave edits staged among the inputs.
    folder = bench.scratch / "model"
    run("cp", "--recursive", bench.inputs.sharded(), folder)
    shards = sorted(folder.glob("*.safetensors"))
    edits = {tensor_names(shard)[0]: random_bytes(PAGE, 0) for shard in shards}

    def load_from(path: Path, patches: dict[str, bytes], number: int) -> float:
        warm(*shards)
        sample = in_child(lambda: reference.load_model(path, check=number == 0))
        if number == 0:
            expected = {
                name: digest
                for shard in shards
                for name, (_, _, digest) in fingerprint(shard, patches).items()
            }
            expect(sample.result == expected, f"{path} loads the expected tensors")
        return sample.seconds

    def stfs(patches: dict[str, bytes], number: int) -> Sample:
        with bench.mount(folder, discard=True) as mount:
            for name, patch in patches.items():
                patch_tensor(mount.path, name, patch)
            seconds = load_from(mount.path / ".as" / "model", patches, number)
        return mount.sample(seconds)

    series = bench.race(
        {
            "unchanged": partial(stfs, {}),
            "its folder": lambda number: Sample(load_from(folder, {}, number)),
            "edited": partial(stfs, edits),
        }
    )
    yield duration("unchanged shards", series["unchanged"], series["its folder"], 1.2)
    yield duration("edited shards", series["edited"], series["its folder"], 2.5)


def load_edited(bench: Bench) -> Iterator[Figure]:
    """Change 4 KiB of a 1 GiB model, open `.as/model` by `safe_open`, and sum every tensor. bindfs
    shows the same model, saved."""
    model = bench.private_copy(bench.inputs.layered(GIB))
    saved = bench.private_copy(model, "saved")
    edit = partial(patch_tensor, name=tensor_names(model)[0], patch=random_bytes(PAGE, 0))
    with bench.mount(saved) as saving:
        edit(saving.path)

    def stfs(_number: int) -> Sample:
        warm(model)
        with bench.mount(model, discard=True) as mount:
            edit(mount.path)
            got = in_child(lambda: reference.sum_tensors(mount.path / ".as/model" / MODEL))
        return mount.sample(got.seconds, got.result)

    def bindfs(_number: int) -> Sample:
        warm(saved)
        with bench.mount_bindfs(saved.parent) as mount:
            got = in_child(lambda: reference.sum_tensors(mount.path / MODEL))
        return mount.sample(got.seconds, got.result)

    series = bench.race({"stfs": stfs, "bindfs": bindfs})
    yield speed("`safe_open` and sum", series["stfs"], series["bindfs"], 1.3)


def load_again(bench: Bench) -> Iterator[Figure]:
    """Load a Llama of 1 GiB from `.as/model` a second time: `safe_open`, and a copy of every
    tensor. It has an adapter of rank 16, or 4 KiB changed. The baseline loads it as saved."""
    base, adapter = llama(bench, 0), usual_jobs(bench)[0].second
    saved = bench.scratch / "saved"
    edits: dict[str, Callable[[Path], object]] = {
        "merged": lambda mount: run(bench.stfs, "merge", mount, "--lora", adapter),
        "edited": lambda mount: patch_tensor(mount, PROBED, random_bytes(PAGE, 0)),
    }

    def twice(model: Path) -> Sample:
        first, second = (in_child(lambda: reference.copy_tensors(model)) for _ in range(2))
        return Sample(second.seconds, result=second.result, extra={"first": first.seconds})

    def stfs(edit: Callable[[Path], object], _number: int) -> Sample:
        warm(base / MODEL)
        with bench.mount(base, "-o", f"output={bench.scratch}/unused", discard=True) as mount:
            edit(mount.path)
            return twice(mount.path / ".as/model" / MODEL)

    for name, edit in edits.items():
        with bench.mount(base, "-o", f"output={saved}") as saving:
            edit(saving.path)
        series = bench.race(
            {"stfs": partial(stfs, edit), "its file": lambda _: twice(saved / MODEL)}
        )
        yield speed(f"{name}, first load", series["stfs"].phase("first"), series["its file"], None)
        yield speed(f"{name}, second load", series["stfs"], series["its file"], 0.6)
        shutil.rmtree(saved)


def convert(bench: Bench) -> Iterator[Figure]:
    """Convert a 2 GiB PyTorch checkpoint with `stfs convert`."""
    checkpoint, output = bench.inputs.checkpoint(), bench.scratch / MODEL

    def finish(seconds: float, peak_bytes: int, number: int) -> Sample:
        result = fingerprint(output) if number == 0 else None
        output.unlink()
        return Sample(seconds, peak_bytes, result)

    def stfs(number: int) -> Sample:
        warm(checkpoint)
        finished = run(bench.stfs, "convert", checkpoint, output)
        return finish(finished.seconds, finished.peak_bytes, number)

    def python(number: int) -> Sample:
        warm(checkpoint)
        sample = in_child(lambda: reference.convert_checkpoint(checkpoint, output))
        return finish(sample.seconds, sample.peak_bytes, number)

    baseline = "`torch.load` + `save_file` + fsync"
    series = bench.race({"stfs": stfs, baseline: python})
    yield speed("convert", series["stfs"], series[baseline], 2)
