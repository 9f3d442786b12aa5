"""One mount beside its oracle, and the helpers with which operations change both."""

import json
import os
import random
from dataclasses import dataclass, replace
from pathlib import Path

from stateful import asking, audit
from stateful.slots import BIN, Data, Draft, Spec
from support import shards
from support.driver import MountRefusedError
from support.models import Model, Tensor, byte_size

LAYOUT = {
    "a.w": Spec("F32", [2, 3]),
    "a.b": Spec("F32", [3]),
    "b.w": Spec("BF16", [2, 3]),
    "q.weight": Spec("BF16", [2, 3]),
    "c": Spec("F16", [4]),
    "c.x": Spec("I32", [3]),
    "e.w": Spec("F32", [2, 3]),
    "big": Spec("F32", [3000]),
    "wide": Spec("BF16", [2, 1100]),
}
TIES = {"h.w": "e.w", "t": "a.b"}
COMPANIONS = {"README.md": b"read me", "extra/a.jinja": b"a" * 6000}
NAMES = [*LAYOUT, *TIES, "n", "n.w", "z.y.w"]


class NotNowError(Exception):
    """The operation has nothing to work on. It must not have changed anything yet."""


@dataclass
class Timeline:
    """The draft after each step since the last commit, and how many of the steps are in force."""

    drafts: list[Draft]
    position: int = 0

    def with_step(self, draft):
        return Timeline([*self.drafts[: self.position + 1], draft.copy()], self.position + 1)

    def counts(self):
        return self.position, len(self.drafts) - 1 - self.position


class Session:
    """An operation changes `draft`, and only then the mount, so that a kill finds both outcomes."""

    def __init__(self, stfs, folder: Path, seed):
        self.stfs = stfs
        self.folder = folder
        self.random = random.Random(seed)
        self.transcript = []
        self.descriptors = []
        self.has_warnings = False
        self.tree = self.random.random() < 0.4
        self.output = self.random.choice([None, None, None, self.new_output()])
        self.original = Model(
            {name: Tensor(*spec, self.data(byte_size(*spec))) for name, spec in LAYOUT.items()},
            {"format": "pt", **TIES},
        )
        self.source = self._write_source(sharded=self.random.random() < 0.4)
        self.left_its_folder = not self.source.is_dir()
        self.start_from(self.original, COMPANIONS)
        self.mount()

    def _write_source(self, sharded):
        if not sharded:
            return self.original.write(self.folder / "model.safetensors")
        items = list(self.original.tensors.items())
        parts = {shards.name(n + 1): Model(items[n::3], self.original.metadata) for n in range(3)}
        (self.folder / "source/extra").mkdir(parents=True)
        for name, content in COMPANIONS.items():
            (self.folder / "source" / name).write_bytes(content)
        return shards.write(self.folder / "source", parts).parent

    def new_output(self):
        ending = self.random.choice(["", ".safetensors"])
        return self.folder / f"out{len(self.transcript)}{ending}"

    def has_folder(self):
        """Whether the model still has its companions, which an output of one file ends."""
        self.left_its_folder |= bool(self.output and self.output.suffix)
        return not self.left_its_folder

    def mount(self):
        options = ["tree"] * self.tree + [f"output={self.output}"] * bool(self.output)
        self.note("stfs", self.source.name, "mnt", *(f"-o {option}" for option in options))
        try:
            self.mnt = self.stfs.mount(self.source, *options)
        except MountRefusedError:
            if not self.output or not self.output.exists():
                raise
            # The output is complete, and is mounted as a model of its own from here on.
            self.source, self.output = self.output, None
            self.mount()
        self.address = asking.address_of(self.mnt)

    def check_saved(self):
        """The model on disk is the one of the last commit."""
        is_written = self.output and self.output.exists()
        saved = self.output if is_written else self.source
        audit.check_model(saved, self.draft.source)
        if self.has_folder():
            audit.check_companions(saved, self.draft.saved_companions)

    # Steps

    def start_from(self, model, companions=None):
        companions = self.draft.companions if companions is None else companions
        self.move_to(Timeline([Draft.of(model, companions)]))

    def move_to(self, timeline):
        self.timeline = timeline
        self.draft = timeline.drafts[timeline.position].copy()
        self.may_be_no_step = False

    def counts(self):
        log = self.ask("log")
        assert [step["step"] for step in log["steps"]] == list(range(1, len(log["steps"]) + 1))
        return len(log["steps"]), len(log["undone"])

    def end_step(self):
        """Whether an edit that leaves everything as it was is a step, the mount may decide."""
        is_changed = self.draft != self.timeline.drafts[self.timeline.position]
        if (is_changed and not self.may_be_no_step) or self.counts() != self.timeline.counts():
            self.timeline = self.timeline.with_step(self.draft)
        self.move_to(self.timeline)
        for name in self.draft.having(Data):
            if self.draft.bins[name].half_written is None:
                self.touch(name)

    def touch(self, name):
        for draft in (self.draft, self.timeline.drafts[self.timeline.position]):
            draft.bins[name] = replace(draft.bins[name], half_written=False)
        self.note("touch", self.relative(name, BIN))
        os.utime(self.path(name, BIN))

    # Descriptors

    def writers(self):
        """Those whose file has a name. While there are any, commands wait and the step goes on."""
        return [each for each in self.descriptors if each.is_writing and each.locate(self.draft)]

    def close(self, descriptor):
        self.note("close", descriptor.number)
        self.descriptors.remove(descriptor)
        os.close(descriptor.number)

    def close_all(self):
        for descriptor in list(self.descriptors):
            self.close(descriptor)

    # Choices

    def pick(self, choices):
        if not choices:
            raise NotNowError
        return self.random.choice(sorted(choices))

    def need(self, condition):
        if not condition:
            raise NotNowError

    def chance(self, probability):
        return self.random.random() < probability

    def data(self, size):
        """Bytes that are finite in every dtype."""
        return (bytes(self.random.choices(range(0x30, 0x48), k=13)) * (size // 13 + 1))[:size]

    # The mount

    def relative(self, name, ending):
        stem = name.replace(".", "/") if self.tree else name
        view = f".as/{ending[1:]}/" if ending in (".txt", ".npy") else ""
        return f"{view}{stem}{ending}"

    def path(self, name, ending):
        return self.mnt / self.relative(name, ending)

    def new_path(self, name, ending):
        """The path of a file that is about to be made. Its folder exists."""
        self.path(name, ".bin").parent.mkdir(parents=True, exist_ok=True)
        return self.path(name, ending)

    def note(self, *words):
        line = " ".join(map(str, words))
        self.transcript.append(line.replace(f"{self.folder}/", ""))

    def write(self, name, ending, content, by_rename=False):
        self.note(
            "replace" if by_rename else "write", self.relative(name, ending), f"{content!r:.80}"
        )
        path = self.new_path(name, ending)
        written = path.with_name("temporary") if by_rename else path
        written.write_bytes(content)
        if by_rename:
            written.rename(path)

    def remove(self, name, ending):
        self.note("rm", self.relative(name, ending))
        self.draft.remove(name, ending)
        os.unlink(self.path(name, ending))

    def command(self, verb, *arguments, code=0):
        self.note("stfs", verb, "mnt", *arguments, f"# exits {code}" if code else "")
        return self.stfs.run(verb, self.mnt, *arguments, code=code)

    def ask(self, verb):
        return asking.ask(self.address, verb)

    def query(self, verb, *arguments):
        return json.loads(self.command(verb, "--json", *arguments).stdout)
