"""Random edits of a pipeline, sensible or not, which undo, a crash and a commit must preserve."""

import contextlib
import errno
import json
import os
import random
import shutil

import pytest

from stateful.budget import PER_SEED, SEEDS
from support import history, pipelines
from support.layout import METADATA

COMPONENTS = list(pipelines.sample())
STEMS = ["conv_in.weight", "mid.w", "out.w", "decoder.w", "new.w"]
ENDINGS = [".bin", ".json"]
REFUSALS = {errno.ENOENT, errno.EEXIST, errno.ELOOP, errno.ENOTEMPTY, errno.EPERM}


class Walk:
    """`states` has what the mount showed after each step since the last commit."""

    def __init__(self, stfs, source, seed):
        self.stfs, self.source = stfs, source
        self.random = random.Random(seed)
        self.options = ["tree"] * (self.random.random() < 0.3)
        self.mnt = stfs.mount(source, *self.options)
        self.states = [self.state()]

    def state(self):
        files, status = history.state(self.mnt)
        configs = {name: self.config(name).read_bytes() for name in COMPONENTS}
        return files, status, configs

    def position(self):
        return len(history.steps(self.mnt))

    def config(self, component):
        return self.mnt / ".as/model" / component / "config.json"

    def name(self):
        return f"{self.random.choice(COMPONENTS)}/{self.random.choice(STEMS)}"

    def path(self, name, ending):
        return self.mnt / f"{name.replace('.', '/') if self.options else name}{ending}"

    def endings(self):
        return ENDINGS if self.random.random() < 0.8 else [self.random.choice(ENDINGS)]

    def metadata_file(self):
        return self.mnt / self.random.choice(COMPONENTS) / METADATA

    def command(self, verb, *arguments):
        print("stfs", verb, *arguments)
        before = self.state()
        if self.stfs.run(verb, self.mnt, *arguments, code=(0, 2, 5)).returncode:
            assert self.state() == before, "a refused command changed something"

    def edit(self, operation):
        position = self.position()
        try:
            operation(self)
        except OSError as error:
            if error.errno not in REFUSALS:
                raise
        state = self.state()
        if self.position() > position:
            self.states[position + 1 :] = [state]
        assert state == self.states[self.position()], "a change was no step"


def on_files(walk, act):
    old, new = walk.name(), walk.name()
    for ending in walk.endings():
        print(act.__name__, old + ending, new + ending)
        act(walk.path(old, ending), walk.path(new, ending))


def move(walk):
    on_files(walk, os.rename)


def copy(walk):
    with contextlib.suppress(shutil.SameFileError):
        on_files(walk, shutil.copyfile)


def tie(walk):
    on_files(walk, lambda old, new: new.symlink_to(os.path.relpath(old, new.parent)))


def remove(walk):
    on_files(walk, lambda old, _: old.unlink())


def overwrite(walk):
    with walk.path(walk.name(), ".bin").open("r+b") as file:
        file.write(bytes([walk.random.randrange(0x30, 0x48)]) * 4)


def write_metadata(walk):
    entries = {"format": "pt", walk.random.choice(["note", *STEMS]): walk.random.choice(STEMS)}
    walk.metadata_file().write_text(json.dumps(entries))


def remove_metadata(walk):
    walk.metadata_file().unlink()


def move_metadata(walk):
    walk.metadata_file().rename(walk.metadata_file())


def remove_component(walk):
    shutil.rmtree(walk.mnt / walk.random.choice(COMPONENTS))


def write_config(walk):
    config = {"dtype": "float32", "number": walk.random.randrange(9)}
    walk.config(walk.random.choice(COMPONENTS)).write_text(json.dumps(config))


def cast(walk):
    globs = walk.random.choice([[], [walk.name()], ["unet/*"]])
    walk.command("cast", walk.random.choice(["F16", "BF16", "F32"]), *globs)


def rename(walk):
    walk.command("rename", f"^{walk.name()}", walk.name())


def transpose(walk):
    walk.command("set", walk.name(), f"{walk.name()}@T")


def discard(walk):
    component = walk.random.choice(COMPONENTS)
    globs = [walk.name(), f"{component}/*", f"{component}/__metadata__", "*"]
    walk.command("discard", walk.random.choice(globs))


EDITS = [move, copy, tie, remove, overwrite, write_metadata, cast, rename, transpose, discard] * 3
EDITS += [remove_metadata, move_metadata, remove_component, write_config]


def travel_to(walk, wanted):
    position = walk.position()
    if wanted != position:
        verb = "undo" if wanted < position else "redo"
        print("stfs", verb, abs(wanted - position))
        walk.stfs.run(verb, walk.mnt, str(abs(wanted - position)))
    assert walk.state() == walk.states[wanted]


def check_travel(walk):
    travel_to(walk, walk.random.randrange(len(walk.states)))


def check_crash(walk):
    before = walk.state()
    walk.mnt.crash()
    walk.mnt = walk.stfs.mount(walk.source, *walk.options)
    assert walk.state() == before


def shown_bytes(folder):
    return {
        path.removesuffix(".bin").replace("/", "."): content
        for path, content in history.listing(folder).items()
        if path.endswith(".bin") and isinstance(content, bytes)
    }


def check_commit(walk):
    if walk.mnt.problems():
        walk.mnt.commit(code=5)
        sound = [step for step, (_, status, _) in enumerate(walk.states) if not status["problems"]]
        travel_to(walk, sound[-1])
    shown = {name: shown_bytes(walk.mnt / name) for name in COMPONENTS}
    live = pipelines.load(walk.mnt / ".as/model")
    walk.mnt.commit("-oaccept=all")
    assert pipelines.load(walk.source) == live
    for component, model in live.items():
        assert {name: tensor.data for name, tensor in model.tensors.items()} == shown[component]
    assert walk.mnt.is_unedited()
    walk.states = [walk.state()]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.slow
def test_pipeline_keeps_what_it_shows(stfs, folder, seed):
    walk = Walk(stfs, pipelines.write(folder / "pipeline"), seed)
    for _ in range(PER_SEED):
        operation = walk.random.choice(EDITS + [check_travel, check_crash, check_commit] * 3)
        print("#", operation.__name__)
        if operation in EDITS:
            walk.edit(operation)
        else:
            operation(walk)
