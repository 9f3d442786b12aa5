"""Quantised models made dense."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ..bench import Bench, Contender
from ..cache import warm
from ..content import fingerprint
from ..figures import Figure, duration, memory, speed
from ..inputs import MODEL
from ..makers import GROUP, SCHEMES, Scheme
from ..process import Sample, in_child, run
from .commits import full_copy

MODULES, ROWS = 16, 8192


def quantised_model(bench: Bench, name: str, scheme: Scheme) -> Path:
    def fill(folder: Path) -> None:
        in_child(lambda: scheme.write(folder, MODULES, bench.inputs.count(ROWS // GROUP) * GROUP))

    return bench.inputs.cached(f"quantised-{name.replace(' ', '-')}", fill) / MODEL


def race_scheme(bench: Bench, name: str, scheme: Scheme) -> Iterator[Figure]:
    model = quantised_model(bench, name, scheme)
    output, dense = bench.scratch / MODEL, bench.scratch / "dense.safetensors"
    run(bench.stfs, "convert", model, dense, "-o", "dequantize")

    def finish(sample: Sample, number: int) -> Sample:
        result = fingerprint(output) if number == 0 else None
        output.unlink()
        return replace(sample, result=result)

    def stfs(number: int) -> Sample:
        warm(model)
        finished = run(bench.stfs, "convert", model, output, "-o", "dequantize")
        return finish(Sample(finished.seconds, finished.peak_bytes), number)

    def maker(number: int) -> Sample:
        warm(model)
        return finish(in_child(lambda: scheme.convert(model, output)), number)

    copying, package = "`cp` + fsync", f"{scheme.maker} + `save_file` + fsync"
    contenders: dict[str, Contender] = {"stfs": stfs, copying: lambda _: full_copy(dense, output)}
    if scheme.decoder:
        contenders[package] = maker
    series = bench.race(contenders, slow={package})
    dense.unlink()
    yield duration(name, series["stfs"], series[copying], 1.3)
    if scheme.decoder:
        yield speed(name, series["stfs"], series[package], 3)
    yield replace(memory(series["stfs"], 64), measure=f"{name}, peak memory")


def dequantize(bench: Bench) -> Iterator[Figure]:
    """Write 1 GiB of BF16 from a quantised model with `stfs convert -o dequantize`. `cp` copies
    that output. The makers' packages run in a Python that has imported them already."""
    for name, scheme in SCHEMES.items():
        yield from race_scheme(bench, name, scheme)
