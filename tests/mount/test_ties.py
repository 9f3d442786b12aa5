"""Tied weights: metadata entries that show as symlinks."""

import json
import os

import pytest

from support import files, reference
from support.layout import METADATA


@pytest.fixture
def model(model):
    model.metadata["lm_head.weight"] = "embed.weight"
    return model


def test_tie_shows_as_two_symlinks(mnt, model):
    assert os.readlink(mnt / "lm_head.weight.bin") == "embed.weight.bin"
    assert os.readlink(mnt / "lm_head.weight.json") == "embed.weight.json"
    assert json.loads((mnt / METADATA).read_text()) == model.metadata
    assert "format.bin" not in files.names(mnt)


def test_entry_whose_key_is_a_tensor_is_no_tie(stfs, folder, model):
    model.metadata["step"] = "embed.weight"
    mnt = stfs.mount(model.write(folder / "m.safetensors"))
    assert mnt.read() == model


def test_writing_through_the_link_changes_the_shared_tensor(mnt, model, source):
    files.write_at(mnt / "lm_head.weight.bin", 0, b"both")
    mnt.umount()
    model.patch("embed.weight", 0, b"both")
    assert reference.load(source) == model


@pytest.mark.parametrize(
    "command",
    [
        "ln -s step.bin epoch.bin; ln -s step.json epoch.json",
        "ln -s step.bin epoch.bin",
        "ln -s ./step.bin epoch.bin",
        "jq '.epoch = \"step\"' __metadata__.json >t; mv t __metadata__.json",
    ],
)
def test_making_a_tie(mnt, model, source, command):
    mnt.sh(command)
    assert mnt.status()["metadata_changed"]
    mnt.commit()
    model.metadata["epoch"] = "step"
    assert reference.load(source) == mnt.read() == model
    assert (mnt / "epoch.bin").read_bytes() == model["step"].data


def test_replacing_a_tensor_by_a_tie(mnt, model, source):
    mnt.sh("ln -sf layers.0.weight.bin layers.1.weight.bin")
    mnt.umount()
    del model["layers.1.weight"]
    model.metadata["layers.1.weight"] = "layers.0.weight"
    assert reference.load(source) == model


@pytest.mark.parametrize("command", ["rm lm_head.*", "rm lm_head.weight.bin"])
def test_removing_a_tie(mnt, model, source, command):
    mnt.sh(command)
    mnt.umount()
    del model.metadata["lm_head.weight"]
    assert reference.load(source) == model


@pytest.mark.parametrize("endings", ["bin json", "bin"])
def test_untying(mnt, model, source, endings):
    mnt.sh(
        f"for e in {endings}; do cp --remove-destination embed.weight.$e lm_head.weight.$e; done"
    )
    mnt.umount()
    del model.metadata["lm_head.weight"]
    model["lm_head.weight"] = model["embed.weight"]
    assert reference.load(source) == model


def test_tie_follows_a_rename_of_its_tensor(mnt, model, source):
    mnt.sh("mv embed.weight.bin wte.bin; mv embed.weight.json wte.json")
    assert (mnt / "lm_head.weight.bin").read_bytes() == model["embed.weight"].data
    mnt.umount()
    model.rename("embed.weight", "wte")
    model.metadata["lm_head.weight"] = "wte"
    assert reference.load(source) == model


@pytest.mark.parametrize("name", ["embed.weight", "wte"])
def test_tie_follows_the_discard_of_a_rename(stfs, mnt, model, source, name):
    mnt.sh("mv embed.weight.bin wte.bin; mv embed.weight.json wte.json")
    stfs.run("discard", mnt, name)
    assert os.readlink(mnt / "lm_head.weight.json") == "embed.weight.json"
    mnt.crash()
    resumed = stfs.mount(source)
    assert resumed.is_unedited()
    assert (resumed / "lm_head.weight.bin").read_bytes() == model["embed.weight"].data


def test_tie_follows_the_discard_of_a_swap(stfs, mnt):
    mnt.sh("mv embed.weight.bin t.bin; mv step.bin embed.weight.bin; mv t.bin step.bin")
    stfs.run("discard", mnt, "step", "embed.weight")
    assert mnt.is_unedited()


@pytest.mark.parametrize(
    "command", ["cp $w t; mv t $w", "mv $w $w~; cp $w~ $w; rm $w~"], ids=["like-sed", "like-vim"]
)
def test_tie_survives_its_tensor_being_replaced(mnt, model, source, command):
    mnt.sh(f"w=embed.weight.bin; {command}")
    mnt.umount()
    assert reference.load(source) == model


def test_renaming_the_link_renames_the_tie(mnt, model, source):
    mnt.sh("mv lm_head.weight.bin out.bin; mv lm_head.weight.json out.json")
    mnt.umount()
    model.metadata["out"] = model.metadata.pop("lm_head.weight")
    assert reference.load(source) == model


@pytest.mark.parametrize(
    ("command", "path"),
    [
        ("rm embed.weight.*", "lm_head.weight.bin"),
        ("ln -s absent.bin new.bin", "new.bin"),
        ("ln -s ../outside.bin new.bin", "new.bin"),
        ("ln -s new.bin new.bin", "new.bin"),
    ],
)
def test_dangling_tie_is_a_problem(mnt, command, path):
    mnt.sh(command)
    assert any(problem.startswith(path) for problem in mnt.problems())
    mnt.commit(code=5)


def test_ties_in_a_tree(stfs, model, source):
    mnt = stfs.mount(source, "tree")
    assert (mnt / "lm_head/weight.bin").resolve() == mnt / "embed/weight.bin"
    mnt.sh("ln -s ../0/bias.bin layers/1/bias.bin; mkdir model; mv embed model")
    mnt.umount()
    model.rename("embed.weight", "model.embed.weight")
    model.metadata |= {"lm_head.weight": "model.embed.weight", "layers.1.bias": "layers.0.bias"}
    assert reference.load(source) == model
