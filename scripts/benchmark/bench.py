"""What every row works with: the programs, the inputs, a scratch folder and the alternation."""

import sys
from collections.abc import Callable, Container, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

from .content import expect
from .inputs import MODEL, Inputs
from .mounts import Mount, fuse_mount
from .process import Sample, run

SLOW_ROUNDS = 3

# Takes the number of the round. Checks that cost seconds are made in round 0 only.
Contender = Callable[[int], Sample]


@dataclass(frozen=True)
class Series:
    name: str
    samples: list[Sample] = field(default_factory=list)

    def phase(self, key: str) -> "Series":
        """The same series, with one of its extra figures as the time."""
        return Series(self.name, [replace(one, seconds=one.extra[key]) for one in self.samples])


@dataclass(frozen=True)
class Bench:
    stfs: Path
    sft: Path
    inputs: Inputs
    scratch: Path
    rounds: int

    def race(
        self, contenders: Mapping[str, Contender], slow: Container[str] = ()
    ) -> dict[str, Series]:
        """Runs the contenders in turn. Those that give a result must give the same one."""
        series = {name: Series(name) for name in contenders}
        for number in range(self.rounds):
            results = {}
            for name in reversed(series) if number % 2 else series:
                if name in slow and number >= SLOW_ROUNDS:
                    continue
                self.settle()
                sample = contenders[name](number)
                print(f"  round {number + 1}: {name}: {sample.seconds:.3f} s", file=sys.stderr)
                series[name].samples.append(replace(sample, result=None))
                if sample.result is not None:
                    results[name] = sample.result
            for (one, first), (other, second) in pairwise(results.items()):
                expect(first == second, f"{one} and {other} give the same result")
        return series

    def settle(self) -> None:
        """Keeps earlier writes and removals from being charged to the next contender."""
        run("sync", "--file-system", self.scratch)

    def private_copy(self, model: Path, name: str = "copy") -> Path:
        """Not a link: a commit must pay for freeing the file that it replaces."""
        copy = self.scratch / name / MODEL
        copy.parent.mkdir(exist_ok=True)
        copy.unlink(missing_ok=True)
        run("cp", "--reflink=never", model, copy)
        self.settle()
        return copy

    def mount(
        self, source: Path, *options: str, discard: bool = False
    ) -> AbstractContextManager[Mount]:
        stop: list[object] = [self.stfs, "umount", *(["--discard"] if discard else [])]
        return fuse_mount(self.scratch / "mnt", [self.stfs, *options, source], stop)

    def mount_peer(self, *command: object) -> AbstractContextManager[Mount]:
        return fuse_mount(self.scratch / "mnt", list(command), ["fusermount3", "-u"])

    def mount_bindfs(self, folder: Path) -> AbstractContextManager[Mount]:
        # Its default of allow_other is refused to ordinary users.
        return self.mount_peer("bindfs", "--no-allow-other", folder)
