"""Random edits of a GGUF file or split set, held against the same edits of a model in memory."""

import copy
import json
import random

import pytest

from stateful.budget import PER_SEED, SEEDS
from support import gguf_files, history
from support.gguf_files import edit_keys, noise
from support.models import Tensor

NAMES = ["w.q8", "w.k", "norm", "half", "new", "n" * 63]
SPECS = [("Q8_0", [1, 32]), ("Q4_0", [3, 64]), ("Q4_K", [1, 256]), ("I8", [33]), ("F32", [])]
VALUES = {"u8": [0, 255], "i64": [-(2**63), 7], "f32": [0.5, 3.0], "bool": [True, False]}


class Walk:
    """`models` has the model after each step since the last commit."""

    def __init__(self, stfs, folder, seed):
        self.stfs, self.random = stfs, random.Random(seed)
        model = gguf_files.sample()
        if seed % 2:
            self.source = model.write_split(folder / "m", [1, 2, 2])
        else:
            self.source = model.write(folder / "m.gguf")
        self.mnt = stfs.mount(self.source)
        self.models, self.position = [model], 0

    def check(self):
        model = self.models[self.position]
        assert gguf_files.read(self.mnt / ".as/model" / self.source.name) == model
        assert self.mnt.read().tensors == model.tensors

    def edit(self, operation):
        model = copy.deepcopy(self.models[self.position])
        operation(self, model, self.random.choice(sorted(model.tensors)))
        steps = len(history.steps(self.mnt))
        if steps > self.position:
            self.models[steps:], self.position = [model], steps
        assert model == self.models[self.position], "a change was no step"


def write(walk, model, _):
    name, tensor = (
        walk.random.choice(NAMES),
        noise(*walk.random.choice(SPECS), walk.random.random()),
    )
    walk.mnt.write(name, tensor)
    model.tensors[name] = tensor


def patch(walk, model, name):
    offset, data = walk.random.randrange(len(model.tensors[name].data)), walk.random.randbytes(1)
    with (walk.mnt / f"{name}.bin").open("r+b") as file:
        file.seek(offset)
        file.write(data)
    model.tensors[name] = model.tensors[name].patched(offset, data)


def remove(walk, model, name):
    if len(model.tensors) > 1:
        walk.stfs.run("rm", walk.mnt, name)
        del model.tensors[name]


def rename(walk, model, name):
    if (new := walk.random.choice(NAMES)) not in model.tensors:
        walk.stfs.run("rename", walk.mnt, f"^{name}$", new)
        model.tensors[new] = model.tensors.pop(name)


def take_a_row(walk, model, name):
    tensor = model.tensors[name]
    if len(tensor.shape) == 2:
        walk.stfs.run("set", walk.mnt, "new", f"{name}@-1:")
        row = tensor.data[-len(tensor.data) // tensor.shape[0] :]
        model.tensors["new"] = Tensor(tensor.dtype, [1, tensor.shape[1]], row)


def set_key(walk, model, _):
    kind = walk.random.choice(sorted(VALUES))
    values = walk.random.choices(VALUES[kind], k=walk.random.randrange(9))
    key, value = (f"many.{kind}", values) if len(values) != 1 else (f"one.{kind}", values[0])
    if walk.random.random() < 0.5:
        edit_keys(walk.mnt, {key: value})
    else:
        walk.stfs.run("meta", walk.mnt, f"{key}={json.dumps(value)}")
    model.keys[key] = (kind, value)


def set_template(walk, model, _):
    text = "é" * walk.random.randrange(200)
    walk.stfs.run("meta", walk.mnt, f"tokenizer.chat_template={text}")
    model.keys["tokenizer.chat_template"] = ("string", text)


def realign(walk, model, _):
    model.keys["general.alignment"] = ("u32", alignment := walk.random.choice([1, 8, 32, 256]))
    walk.stfs.run("meta", walk.mnt, f"general.alignment={alignment}")


def travel(walk):
    wanted = walk.random.randrange(len(walk.models))
    if wanted != walk.position:
        verb = "undo" if wanted < walk.position else "redo"
        walk.stfs.run(verb, walk.mnt, str(abs(wanted - walk.position)))
    walk.position = wanted


def crash(walk):
    walk.mnt.crash()
    walk.mnt = walk.stfs.mount(walk.source)


def commit(walk):
    walk.mnt.commit(*["-oinplace"] * (walk.random.random() < 0.7))
    walk.models, walk.position = [walk.models[walk.position]], 0
    assert gguf_files.read(walk.source) == walk.models[0]


EDITS = [write, patch, patch, remove, rename, take_a_row, set_key, set_key, set_template, realign]


@pytest.mark.parametrize("seed", SEEDS[: max(2, len(SEEDS) // 4)])
@pytest.mark.slow
def test_gguf_is_what_was_done_to_it(stfs, folder, seed):
    walk = Walk(stfs, folder, seed)
    for _ in range(PER_SEED // 5):
        operation = walk.random.choice([*EDITS, travel, crash, commit, commit, commit])
        print("#", operation.__name__)
        if operation in EDITS:
            walk.edit(operation)
        else:
            operation(walk)
        walk.check()
