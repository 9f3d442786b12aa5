"""Work on every value of a model, beside sft-cli."""

import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from ..bench import Bench
from ..cache import warm
from ..content import GIB, fingerprint, tensor_names
from ..figures import Figure, duration, memory, speed
from ..inputs import MODEL
from ..process import Sample, run


@dataclass(eq=False)
class Numbers:
    """Figures for each tensor, which are equal if only the order of summing sets them apart."""

    by_tensor: dict[str, list[float]]

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Numbers)
            and self.by_tensor.keys() == other.by_tensor.keys()
            and all(
                math.isclose(ours, theirs, rel_tol=1e-6, abs_tol=1e-12)
                for name, numbers in self.by_tensor.items()
                for ours, theirs in zip(numbers, other.by_tensor[name], strict=True)
            )
        )


def numbers(entries: Iterable[tuple[str, dict[str, float]]], *keys: str) -> Numbers:
    return Numbers({name: [entry[key] for key in keys] for name, entry in entries})


def stats(bench: Bench) -> Iterator[Figure]:
    """Stats of all 64 tensors of 1 GiB of BF16: mount, one `cat` of the files in `.as/stats`,
    and unmount."""
    model = bench.inputs.layered(GIB)
    names = tensor_names(model)
    keys = ("min", "max", "mean", "std")

    def stfs(_number: int) -> Sample:
        warm(model)
        with bench.mount(model) as mount:
            text = run("cat", *(mount.path / f".as/stats/{name}.json" for name in names)).output
        entries = (json.loads(line) for line in text.splitlines() if line.strip())
        found = numbers(zip(names, entries, strict=True), *keys, "nan", "inf")
        return mount.sample(mount.total_seconds, found)

    def sft(_number: int) -> Sample:
        warm(model)
        finished = run(bench.sft, "stat", "--json", model)
        entries = ((entry["name"], entry) for entry in json.loads(finished.output))
        found = numbers(entries, *keys, "nan_count", "inf_count")
        return Sample(finished.seconds, finished.peak_bytes, found)

    series = bench.race({"stfs": stfs, "`sft stat`": sft}, slow={"`sft stat`"})
    yield speed("stats", series["stfs"], series["`sft stat`"], 20)
    yield memory(series["stfs"], 64)


def report(bench: Bench) -> Iterator[Figure]:
    """`stfs report` of such a model, beside `stfs ls --stats`, which makes no histograms."""
    model = bench.inputs.layered(GIB)
    names = tensor_names(model)

    def command(words: list[str], _number: int) -> Sample:
        warm(model)
        finished = run(bench.stfs, *words, model)
        listed = [name for name in names if f'"{name}"' in finished.output]
        return Sample(finished.seconds, finished.peak_bytes, listed)

    baseline = "`stfs ls --stats`"
    series = bench.race(
        {
            "stfs": partial(command, ["report"]),
            baseline: partial(command, ["ls", "--stats", "--json"]),
        }
    )
    yield duration("report", series["stfs"], series[baseline], 2)
    yield memory(series["stfs"], 64)


def diff(bench: Bench) -> Iterator[Figure]:
    """`stfs diff` of two such models, which differ throughout."""
    models = [bench.inputs.layered(GIB, seed) for seed in (0, 1)]

    def stfs(_number: int) -> Sample:
        warm(*models)
        finished = run(bench.stfs, "diff", "--json", *models, statuses={1})
        entries = ((entry["name"], entry) for entry in json.loads(finished.output)["changed"])
        found = numbers(entries, "max_abs", "relative_l2", "cosine")
        return Sample(finished.seconds, finished.peak_bytes, found)

    def sft(_number: int) -> Sample:
        warm(*models)
        finished = run(bench.sft, "diff", "--delta", "--json", *models)
        entries = json.loads(finished.output)["value_diffs"].items()
        found = numbers(entries, "max_abs", "rel_l2", "cosine_sim")
        return Sample(finished.seconds, finished.peak_bytes, found)

    baseline = "`sft diff --delta`"
    series = bench.race({"stfs": stfs, baseline: sft}, slow={baseline})
    yield speed("diff", series["stfs"], series[baseline], 25)


def cast(bench: Bench) -> Iterator[Figure]:
    """Cast such a model to F16: mount, `stfs cast`, and a durable commit. sft does not sync."""
    original, output = bench.inputs.layered(GIB), bench.scratch / MODEL

    def stfs(number: int) -> Sample:
        model = bench.private_copy(original)
        warm(model)
        with bench.mount(model) as mount:
            mount.run(bench.stfs, "cast", mount.path, "F16")
        return mount.sample(mount.total_seconds, fingerprint(model) if number == 0 else None)

    def sft(number: int) -> Sample:
        warm(original)
        finished = run(bench.sft, "cast", original, "--dtype", "fp16", "--output", output)
        result = fingerprint(output) if number == 0 else None
        output.unlink()
        return Sample(finished.seconds, finished.peak_bytes, result)

    series = bench.race({"stfs": stfs, "`sft cast`": sft})
    yield speed("cast and commit", series["stfs"], series["`sft cast`"], 2)
