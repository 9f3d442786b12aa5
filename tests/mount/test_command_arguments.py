"""Paths in place of GLOBs, the arguments of the commands for steps, and their names as models."""

import re

import pytest

from support import reference
from support.models import Model, Tensor
from support.processes import is_mounted

LAYER = ["layers.0.bias", "layers.0.weight"]


@pytest.fixture
def floats(folder):
    tensor = Tensor("F32", [1], bytes(4))
    names = [*LAYER, "layers.1.weight", "weight", "w[0]", "w0"]
    return Model(dict.fromkeys(names, tensor)).write(folder / "floats.safetensors")


@pytest.mark.parametrize(
    ("layout", "cwd", "glob", "chosen"),
    [
        ("rw", "..", "mnt0/weight.bin", ["weight"]),
        ("rw", "..", "mnt0/weight.json", ["weight"]),
        ("rw", "..", "mnt0/weight.", ["weight"]),
        ("rw", "..", "{}/weight.bin", ["weight"]),
        ("rw", "..", "mnt0/w[0].bin", ["w[0]"]),
        ("rw", "..", "mnt0/layers.0.*", LAYER),
        ("rw", "..", "mnt0/.as/npy/weight.npy", ["weight"]),
        ("rw", "..", "mnt0/.as/stats/weight.json", ["weight"]),
        ("rw", ".", "./weight.bin", ["weight"]),
        ("rw", ".", "layers.0.*", LAYER),
        ("rw", ".as/txt", "weight.txt", ["weight"]),
        ("tree", "..", "mnt0/layers/0/", LAYER),
        ("tree", "..", "mnt0/layers/0", LAYER),
        ("tree", "..", "mnt0/layers/*/bias.bin", ["layers.0.bias"]),
        ("tree", "..", "mnt0/.as/npy/layers/0/bias.npy", ["layers.0.bias"]),
        ("tree", "layers/1", "weight.bin", ["layers.1.weight"]),
        ("tree", "layers/1", "weight", ["weight"]),
        ("tree", "layers/1", "../0/bias.json", ["layers.0.bias"]),
    ],
)
def test_a_path_chooses_its_tensor(stfs, floats, layout, cwd, glob, chosen):
    mnt = stfs.mount(floats, layout)
    stfs.run("cast", mnt, "f16", glob.format(mnt.path), cwd=mnt / cwd)
    assert sorted(mnt.status()["modified"]) == chosen


def test_the_path_of_a_removed_tensor_restores_it(stfs, floats):
    mnt = stfs.mount(floats, "tree")
    mnt.sh("""rm -r layers; echo '{"a": "b"}' >__metadata__.json""")
    stfs.run("discard", mnt, mnt / "layers/1/weight.bin", mnt / "__metadata__.json")
    status = mnt.status()
    assert (sorted(status["removed"]), status["metadata_changed"]) == (LAYER, False)


@pytest.mark.parametrize(
    "arguments",
    [
        "undo 0",
        "undo two",
        "undo 1 2",
        "undo 1 --to 1",
        "undo --to",
        "undo --to -1",
        "undo --to=1 --to=2",
        "redo --to 1",
        "log -n",
        "discard --except",
        "discard --except=",
        "discard --dry-run=no",
    ],
)
def test_wrong_arguments_change_nothing(stfs, mnt, arguments):
    mnt.sh("rm step.*")
    command, *rest = arguments.split()
    assert stfs.run(command, mnt, *rest, code=2).stderr
    assert mnt.status()["removed"] == ["step"]


@pytest.mark.parametrize("flag", ["-n", "--except=step"])
def test_only_a_whole_discard_drops_edits_that_cannot_be_resumed(stfs, mnt, source, flag):
    mnt.sh("rm step.*")
    mnt.crash()
    source.touch()
    stfs.run("discard", source, flag, code=5)
    stfs.run("status", source, code=5)


def test_history_takes_zero_and_sizes(stfs, source):
    mnt = stfs.mount(source, "history=0")
    stfs.run("status", mnt, "-o", "history=0G")
    for other in ("history=1G", "history=0.1", "history=lots", "history"):
        stfs.run("status", mnt, "-o", other, code=2)


@pytest.mark.parametrize("name", ["log", "undo", "redo"])
def test_a_commands_name_means_the_command_even_beside_such_a_model(stfs, model, tmp_path, name):
    model.write(tmp_path / name)
    point = stfs.mountpoint()
    stfs.run(name, point, code=3)
    assert not is_mounted(point)
    for call in (["mount", name], [f"./{name}"]):
        stfs.run(*call, point, "-o", "tree")
        assert (point / "embed/weight.bin").exists()
        stfs.run("umount", point)


def test_a_change_to_a_source_names_the_command_that_saves_it(stfs, floats, tmp_path):
    source = floats.rename(floats.with_name("it's mine.safetensors"))
    message = stfs.run("cast", source, "f16", "-o", r"output=a\,b.safetensors").stderr
    stfs.sh(re.search(r"`(stfs commit .*)`", message)[1])
    assert reference.load(tmp_path / "a,b.safetensors")["weight"].dtype == "F16"
    assert reference.load(source)["weight"].dtype == "F32"
