"""How the time grows with ten times the work."""

import os
import random
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from ..bench import Bench, Contender
from ..cache import warm
from ..content import GIB, KIB, MIB, PAGE, data_start, expect, fingerprint, tensor_names
from ..figures import Figure, duration
from ..inputs import ONLY_TENSOR
from ..process import Sample, Stopwatch, run
from .commits import PREFIX, rename_tensors
from .writes import write_blocks

LARGE_BLOCK = 128 * KIB


def handle_tensors(bench: Bench, count: int, _number: int) -> Sample:
    model = bench.private_copy(bench.inputs.many_tensors(count))
    names = tensor_names(model)
    renamed = [PREFIX + name for name in names]
    with bench.mount(model) as mount:
        phases = {"mount": mount.mount_seconds, "`ls -l`": run("ls", "-l", mount.path).seconds}

        watch = Stopwatch()
        rename_tensors(mount.path, names, (".bin",))
        phases["rename all"] = watch.seconds()
        phases["commit the renames"] = mount.run(bench.stfs, "commit", mount.path)
        expect(tensor_names(model) == renamed, "every tensor is renamed")

        watch = Stopwatch()
        for name in renamed[1:]:
            os.unlink(f"{mount.path}/{name}.bin")
        phases["remove all but one"] = watch.seconds()
        phases["commit the removals"] = mount.run(bench.stfs, "commit", mount.path)
        expect(tensor_names(model) == renamed[:1], "one tensor is left")
    return mount.sample(sum(phases.values()), None, **phases)


def run_commands(bench: Bench, count: int, _number: int) -> Sample:
    model = bench.private_copy(bench.inputs.many_ties(count))
    some_names = tensor_names(model)[::10]
    with bench.mount(model, discard=True) as mount:
        commands: dict[str, list[object]] = {
            "`ls`": ["ls", mount.path],
            "`cast`": ["cast", mount.path, "F32"],
            "`status`": ["status", mount.path],
            "`discard` of a tenth, by name": ["discard", mount.path, *some_names],
            "`rename`": ["rename", mount.path, "^model", PREFIX],
            "`set`": ["set", mount.path, "{}.weight", "{}.weight@T"],
            "`undo`": ["undo", mount.path, 4],
            "`redo`": ["redo", mount.path, 4],
            "`check`": ["check", mount.path],
        }
        phases = {name: mount.run(bench.stfs, *words) for name, words in commands.items()}
        phases["`diff`"] = run(bench.stfs, "diff", model, mount.path, statuses={1}).seconds
        phases["`commit`"] = mount.run(bench.stfs, "commit", mount.path)
    return mount.sample(sum(phases.values()), None, **phases)


def make_steps(bench: Bench, count: int, _number: int) -> Sample:
    model = bench.private_copy(bench.inputs.many_tensors(10_000))
    names = tensor_names(model)[: bench.inputs.count(count)]
    with bench.mount(model, discard=True) as mount:
        files = (mount.path / f"{name}.bin" for name in names)
        phases = {"make": run("sh", "-c", 'for file; do rm "$file"; done', "sh", *files).seconds}
        phases["`log`"] = mount.run(bench.stfs, "log", mount.path)
        phases["`undo`"] = mount.run(bench.stfs, "undo", mount.path, len(names))
        phases["`redo`"] = mount.run(bench.stfs, "redo", mount.path, len(names))
    return mount.sample(sum(phases.values()), None, **phases)


def write_and_commit(
    bench: Bench, model: Path, offsets: Sequence[int], block: int, number: int
) -> Sample:
    expected = None
    if number == 0:
        twin, start = bench.private_copy(model, "twin"), data_start(model)
        write_blocks(twin, (start + offset for offset in offsets), block, number)
        expected = fingerprint(twin)
        twin.unlink()
        bench.settle()
    warm(model)
    with bench.mount(model) as mount:
        writing = write_blocks(mount.path / f"{ONLY_TENSOR}.bin", offsets, block, number)
    expect(not expected or fingerprint(model) == expected, "the commit equals plain writes")
    phases = {"write": writing, "mount, write and commit": mount.total_seconds}
    return mount.sample(mount.total_seconds, None, **phases)


def overwriter(bench: Bench, size: int) -> Contender:
    model = bench.private_copy(bench.inputs.one_tensor(size), f"bytes-{size}")
    offsets = range(0, bench.inputs.size(size) - LARGE_BLOCK + 1, LARGE_BLOCK)
    return partial(write_and_commit, bench, model, offsets, LARGE_BLOCK)


def scatterer(bench: Bench, count: int) -> Contender:
    model = bench.private_copy(bench.inputs.one_tensor(GIB), f"scattered-{count}")
    # Every other page, so that no two writes merge into one extent.
    pages = range(0, bench.inputs.size(GIB), 2 * PAGE)
    offsets = random.Random(count).sample(pages, bench.inputs.count(count))
    return partial(write_and_commit, bench, model, offsets, PAGE)


def growth(
    bench: Bench, subject: str, contender: Callable[[int], Contender], tenth: int
) -> Iterator[Figure]:
    series = bench.race({subject: contender(10 * tenth), "a tenth": contender(tenth)})
    for phase in series[subject].samples[0].extra:
        large, small = series[subject].phase(phase), series["a tenth"].phase(phase)
        yield duration(f"{subject}: {phase}", large, small, 12)


def tenfold(bench: Bench) -> Iterator[Figure]:
    """stfs beside itself with a tenth of the work: 100,000 tensors, renamed and removed by their
    `.bin`; a 1,000 MiB tensor overwritten; 100,000 scattered 4 KiB writes into 1 GiB."""
    yield from growth(bench, "tensors", lambda count: partial(handle_tensors, bench, count), 10_000)
    yield from growth(bench, "bytes", partial(overwriter, bench), 100 * MIB)
    yield from growth(bench, "scattered writes", partial(scatterer, bench), 10_000)


def tenfold_commands(bench: Bench) -> Iterator[Figure]:
    """The same for each command: on 50,000 tensors with as many ties, and on 5,000 steps."""
    yield from growth(bench, "ties", lambda count: partial(run_commands, bench, count), 5_000)
    yield from growth(bench, "steps", lambda count: partial(make_steps, bench, count), 500)
