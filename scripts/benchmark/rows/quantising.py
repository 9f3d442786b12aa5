"""Dense models quantised."""

import os
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from safetensors.torch import load_file, save_file

from ..bench import Bench, Contender
from ..cache import warm
from ..content import GIB, Fingerprint, fingerprint
from ..figures import MB, Figure, duration, memory, speed, verdict
from ..inputs import COLUMNS, LAYER_BYTES, MODEL, ROW_BYTES, write_model
from ..makers import import_maker
from ..process import Sample, Stopwatch, in_child, run
from ..quantisers import QUANTISERS
from .commits import full_copy

BLOCK = 128


def linear_layers(bench: Bench, size: int) -> Path:
    """A model folder."""
    rows = LAYER_BYTES // ROW_BYTES
    layers = range(bench.inputs.count(size // LAYER_BYTES))
    shapes = {f"model.layers.{number}.mlp.down_proj.weight": (rows, COLUMNS) for number in layers}

    def fill(folder: Path) -> None:
        write_model(folder / MODEL, shapes, 0)
        (folder / "config.json").write_text('{"model_type": "llama"}')

    return bench.inputs.cached(f"llama-linear-{size // GIB}G", fill)


def by_maker(scheme: str, model: Path, output: Path) -> Sample:
    torch = import_maker("torch")
    quantise = QUANTISERS[scheme][1]
    quantise(torch.ones(BLOCK, BLOCK, dtype=torch.bfloat16))  # This does the imports.
    watch = Stopwatch()
    tensors = {
        name.removesuffix("weight") + ending: value
        for name, weight in load_file(model).items()
        for ending, value in quantise(weight).items()
    }
    output.mkdir()
    save_file(tensors, output / MODEL, {"format": "pt"})
    with (output / MODEL).open("rb") as file:
        os.fsync(file.fileno())
    return Sample(watch.seconds())


def by_stfs(bench: Bench, scheme: str, folder: Path, output: Path) -> Sample:
    finished = run(bench.stfs, "quantize", folder, scheme, "-o", f"output={output}", "--commit")
    return Sample(finished.seconds, finished.peak_bytes)


def without_markers(found: Fingerprint) -> Fingerprint:
    return {name: value for name, value in found.items() if not name.endswith("comfy_quant")}


def race_scheme(bench: Bench, scheme: str) -> Iterator[Figure]:
    folder, output = linear_layers(bench, GIB), bench.scratch / "quantised"

    def finish(sample: Sample, number: int) -> Sample:
        result = without_markers(fingerprint(output / MODEL)) if number == 0 else None
        shutil.rmtree(output)
        return replace(sample, result=result)

    def stfs(number: int) -> Sample:
        warm(folder / MODEL)
        return finish(by_stfs(bench, scheme, folder, output), number)

    def maker(number: int) -> Sample:
        warm(folder / MODEL)
        return finish(in_child(lambda: by_maker(scheme, folder / MODEL, output)), number)

    copying, package = "`cp` + fsync", f"{QUANTISERS[scheme][0]} + `save_file` + fsync"
    contenders: dict[str, Contender] = {
        "stfs": stfs,
        copying: lambda _: full_copy(folder / MODEL, bench.scratch / MODEL),
        package: maker,
    }
    series = bench.race(contenders, slow={package})
    yield duration(scheme, series["stfs"], series[copying], 1)
    yield speed(scheme, series["stfs"], series[package], 8)
    yield replace(memory(series["stfs"], 64), measure=f"{scheme}, peak memory")


def quantize(bench: Bench) -> Iterator[Figure]:
    """Quantise 1 GiB of BF16 with `stfs quantize --commit` to an output, which also measures each
    weight's error. `cp` copies the input. The makers' packages run in a Python that has imported
    them already, and must give the same bytes."""
    for scheme in QUANTISERS:
        yield from race_scheme(bench, scheme)


def tenfold(bench: Bench) -> Iterator[Figure]:
    """The peak memory of `stfs quantize --commit` for 10 GiB of BF16, once for each scheme."""
    folder, output = linear_layers(bench, 10 * GIB), bench.scratch / "quantised"
    for scheme in QUANTISERS:
        megabytes = by_stfs(bench, scheme, folder, output).peak_bytes / MB
        shutil.rmtree(output)
        yield Figure(scheme, "", "", f"{megabytes:.1f} MB", "under 64 MB", verdict(megabytes < 64))
