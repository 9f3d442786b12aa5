"""Small edits to a large model, from the mount to the durable commit."""

import json
import os
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from .. import reference
from ..bench import Bench, Contender
from ..cache import warm
from ..content import GIB, PAGE, Fingerprint, expect, fingerprint, read_header
from ..extents import unshared_bytes
from ..figures import Figure, duration, memory, share, speed
from ..inputs import MODEL, layer_name, random_bytes
from ..mounts import loop_mount
from ..process import Sample, Skipped, in_child, run

PATCHED = layer_name(128)
PREFIX = "base_model."
METADATA = {"format": "pt"}
EDITED_METADATA = METADATA | {"description": "A longer header moves every tensor."}


def patch_tensor(folder: Path, name: str, patch: bytes) -> None:
    with (folder / f"{name}.bin").open("r+b") as file:
        file.write(patch)


def rename_tensors(folder: Path, names: list[str], endings: tuple[str, ...]) -> None:
    for name in names:
        for ending in endings:
            os.rename(f"{folder}/{name}{ending}", f"{folder}/{PREFIX}{name}{ending}")


def write_metadata(folder: Path) -> None:
    (folder / "__metadata__.json").write_text(json.dumps(EDITED_METADATA))


def full_copy(model: Path, copy: Path) -> Sample:
    warm(model)
    copied = run("cp", "--reflink=never", model, copy)
    synced = run("sync", copy)
    copy.unlink()
    return Sample(copied.seconds + synced.seconds, copied.peak_bytes)


def commit(bench: Bench) -> Iterator[Figure]:
    """Change 4 KiB of a 4 GiB model in the work folder, from the start of the mount command to
    the return of `stfs umount`. The baselines write a new file, and `save_file` does not sync.
    With `mv`, the copy also replaces its original, as a commit must."""
    original = bench.inputs.layered(4 * GIB)
    model, output = bench.private_copy(original), bench.scratch / MODEL
    expected = fingerprint(original, {PATCHED: random_bytes(PAGE, 0)})

    def stfs(number: int) -> Sample:
        patch = random_bytes(PAGE, number)
        warm(model)
        with bench.mount(model) as mount:
            patch_tensor(mount.path, PATCHED, patch)
        expect(number > 0 or fingerprint(model) == expected, "stfs saves the edit")
        return mount.sample(mount.total_seconds)

    def python(patcher: Callable[[Path, Path, str, bytes], Sample], number: int) -> Sample:
        patch = random_bytes(PAGE, number)
        warm(original)
        sample = in_child(lambda: patcher(original, output, PATCHED, patch))
        expect(number > 0 or fingerprint(output) == expected, "the reference saves the edit")
        output.unlink()
        return sample

    def replacing(_number: int) -> Sample:
        warm(model)
        steps = [("cp", "--reflink=never", model, output), ("sync", output), ("mv", output, model)]
        return Sample(sum(run(*step).seconds for step in steps))

    numpy, torch = "`load_file` + `save_file`, NumPy", "`load_file` + `save_file`, PyTorch"
    baselines: dict[str, tuple[Contender, float | None]] = {
        "`cp` + fsync": (lambda _: full_copy(original, output), 1),
        "`cp` + fsync + `mv`": (replacing, None),
        numpy: (partial(python, reference.patch_with_numpy), 3),
        torch: (partial(python, reference.patch_with_torch), 3),
    }
    contenders = {name: contender for name, (contender, _) in baselines.items()}
    series = bench.race({"stfs": stfs} | contenders, slow={numpy, torch})
    for name, (_, target) in baselines.items():
        yield speed("commit", series["stfs"], series[name], target)
    yield memory(series["stfs"], 32)


def in_place(bench: Bench) -> Iterator[Figure]:
    """Change 4 KiB or the metadata of a 4 GiB model with `-o inplace`, from the start of the mount
    command to the return of `stfs umount`. One ordinary commit under that option comes first and
    is not timed, since a header can grow in place only once it has been given room."""
    model = bench.private_copy(bench.inputs.layered(4 * GIB))
    with bench.mount(model, "-o", "inplace") as first:
        write_metadata(first.path)
    inode = model.stat().st_ino

    def timed(edit: Callable[[Path], object]) -> Sample:
        warm(model)
        with bench.mount(model, "-o", "inplace") as mount:
            edit(mount.path)
        expect(model.stat().st_ino == inode, "the commit is made in place")
        return mount.sample(mount.total_seconds)

    def values(number: int) -> Sample:
        patch = random_bytes(PAGE, number)
        expected = fingerprint(model, {PATCHED: patch}) if number == 0 else None
        sample = timed(partial(patch_tensor, name=PATCHED, patch=patch))
        expect(number > 0 or fingerprint(model) == expected, "stfs saves the edit")
        return sample

    def metadata(number: int) -> Sample:
        wanted = EDITED_METADATA | {"notes": "longer " * (number + 1)}
        sample = timed(lambda folder: (folder / "__metadata__.json").write_text(json.dumps(wanted)))
        expect(read_header(model)["__metadata__"] == wanted, "stfs saves the metadata")
        return sample

    copying = "`cp` + fsync"
    edits: dict[str, Contender] = {"change 4 KiB": values, "edit the metadata": metadata}
    series = bench.race(edits | {copying: lambda _: full_copy(model, bench.scratch / MODEL)})
    for name in edits:
        yield speed(name, series[name], series[copying], 100)


@dataclass(frozen=True)
class Edit:
    apply: Callable[[Path], None]
    tensors: Fingerprint
    metadata: dict[str, str]


def small_edits(model: Path) -> dict[str, Edit]:
    tensors, patch = fingerprint(model), random_bytes(PAGE, 0)
    return {
        "change 4 KiB": Edit(
            partial(patch_tensor, name=PATCHED, patch=patch),
            fingerprint(model, {PATCHED: patch}),
            METADATA,
        ),
        "edit the metadata": Edit(write_metadata, tensors, EDITED_METADATA),
        "rename every key": Edit(
            partial(rename_tensors, names=list(tensors), endings=(".bin", ".json")),
            {PREFIX + name: tensor for name, tensor in tensors.items()},
            METADATA,
        ),
    }


def edit_a_clone(bench: Bench, original: Path, edit: Edit, number: int) -> Sample:
    model = original.with_name(MODEL)
    run("cp", "--reflink=always", original, model)
    run("sync", "--file-system", model)
    used = shutil.disk_usage(model).used
    with bench.mount(model) as mount:
        edit.apply(mount.path)
    # The free space alone can hide growth, as earlier files are freed in the background.
    grown = max(unshared_bytes(model), shutil.disk_usage(model).used - used)
    if number == 0:
        expect(fingerprint(model) == edit.tensors, "the commit holds the expected tensors")
        expect(read_header(model)["__metadata__"] == edit.metadata, "it holds the metadata")
    model.unlink()
    return mount.sample(mount.total_seconds, space=grown / original.stat().st_size)


def clone_on(filesystem: str, bench: Bench, source: Path, edits: dict[str, Edit]) -> list[Figure]:
    with loop_mount(bench.scratch, filesystem, 2 * source.stat().st_size + 2 * GIB) as folder:
        original = folder / "original"
        run("cp", source, original)
        inside = replace(bench, scratch=folder)
        copying = "`cp --reflink=never` + fsync"
        contenders: dict[str, Contender] = {
            name: partial(edit_a_clone, inside, original, edit) for name, edit in edits.items()
        }
        contenders[copying] = lambda _: full_copy(original, folder / "copy")
        series = inside.race(contenders, slow={copying})
    figures = []
    for name in edits:
        figures.append(duration(f"{filesystem}: {name}", series[name], series[copying], 0.01))
        figures.append(share(f"{filesystem}: {name}, new disk space", series[name], "space"))
    return figures


def clone(bench: Bench) -> Iterator[Figure]:
    """The same, a longer metadata map, and a prefix on all 256 keys, on loop images (needs root).
    Each edit is to a fresh, uncached reflink of the model, so that new blocks can be told apart."""
    source = bench.inputs.layered(4 * GIB)
    edits = small_edits(source)
    for filesystem in ("xfs", "btrfs"):
        try:
            yield from clone_on(filesystem, bench, source, edits)
        except Skipped as reason:
            yield Figure(f"{filesystem}: {reason}", verdict="skipped")
