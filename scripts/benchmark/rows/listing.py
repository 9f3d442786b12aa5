"""Mounting and listing a model with very many tensors."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from .. import reference
from ..bench import Bench, Contender
from ..cache import warm
from ..content import expect
from ..figures import Figure, duration, memory, speed
from ..process import Sample, in_child, run

TENSORS = 100_000


def mount(bench: Bench) -> Iterator[Figure]:
    """Mount a 100,000-tensor file, until the command returns. The baseline runs inside a Python
    that has started already."""
    model = bench.inputs.many_tensors(TENSORS)
    warm(model)

    def stfs(_number: int) -> Sample:
        with bench.mount(model) as mounted:
            pass
        return mounted.sample(mounted.mount_seconds)

    def safe_open(_number: int) -> Sample:
        return in_child(lambda: reference.list_keys(model))

    # On a mount of its own, as listing is the next row's work.
    with bench.mount(model) as checked:
        names = sorted(path.stem for path in checked.path.glob("*.bin"))
    expect(names == safe_open(0).result, "stfs and the reference find the same tensors")

    series = bench.race({"stfs": stfs, "`safe_open().keys()`": safe_open})
    yield speed("mount", series["stfs"], series["`safe_open().keys()`"], 4)
    yield memory(series["stfs"], 64)


def ls(bench: Bench) -> Iterator[Figure]:
    """`stfs ls` of that file: the folded table, a row for each tensor, and JSON. The baseline runs
    inside a Python that has started already."""
    model = bench.inputs.many_tensors(TENSORS)
    warm(model)

    def stfs(flag: str, _number: int) -> Sample:
        finished = run(bench.stfs, "ls", flag, model)
        names = None
        if flag == "--json":
            names = sorted(tensor["name"] for tensor in json.loads(finished.output)["tensors"])
        elif flag == "--no-fold":
            names = sorted(line.split()[0] for line in finished.output.splitlines()[1:-1])
        return Sample(finished.seconds, finished.peak_bytes, names)

    baseline = "`safe_open().keys()`"
    flags = {f"`ls {flag}`": flag for flag in ("--fold", "--no-fold", "--json")}
    contenders: dict[str, Contender] = {name: partial(stfs, flag) for name, flag in flags.items()}
    contenders[baseline] = lambda _: in_child(lambda: reference.list_keys(model))
    series = bench.race(contenders)
    for name in flags:
        yield speed(name, series[name], series[baseline], 4)


def list_long(folder: Path) -> Sample:
    finished = run("ls", "-l", folder)
    lines = (line.split() for line in finished.output.splitlines()[1:])
    return Sample(finished.seconds, result=[(words[-1], words[4]) for words in lines])


def first_listing(bench: Bench) -> Iterator[Figure]:
    """First `ls -l` of its 200,001 files. The baseline has the same files in the work folder,
    with their inodes cached."""
    model = bench.inputs.many_tensors(TENSORS)
    unpacked = bench.inputs.cached(
        "unpacked", lambda folder: run(bench.stfs, "unpack", model, folder / "files")
    )
    warm(model)
    list_long(unpacked / "files")

    def stfs(_number: int) -> Sample:
        with bench.mount(model) as mounted:
            got = list_long(mounted.path)
        return mounted.sample(got.seconds, got.result)

    series = bench.race({"stfs": stfs, "native": lambda _: list_long(unpacked / "files")})
    yield duration("`ls -l`", series["stfs"], series["native"], 1.5)
