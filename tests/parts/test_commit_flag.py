"""`--commit`: any edit, and its saving, in one command."""

import json
import os

import pytest

from support import reference
from support.models import Tensor


@pytest.fixture(params=["source", "mnt"])
def target(request):
    return request.getfixturevalue(request.param)


def test_it_saves_at_once(stfs, target, source, model):
    result = stfs.run("rename", target, "^step$", "count", "--commit", "--json")
    model.rename("step", "count")
    assert reference.load(source) == model
    assert json.loads(result.stdout)["saved"] == str(source)
    assert "nothing is saved" not in result.stderr


def test_it_leaves_nothing_beside_the_model(stfs, source, folder, model):
    stfs.run("meta", source, "k=v")
    stfs.run("rm", source, "step", "--commit", "-o", "backup")
    assert sorted(os.listdir(folder)) == [source.name, f"{source.name}.bak"]
    del model["step"]
    model.metadata["k"] = "v"
    assert reference.load(source) == model


def test_it_saves_to_an_output(stfs, target, source, model, tmp_path):
    output = tmp_path / "out.safetensors"
    stfs.run("rm", target, "step", "--commit", "-o", f"output={output}")
    assert reference.load(source) == model
    del model["step"]
    assert reference.load(output) == model


def test_a_dry_run_saves_nothing(stfs, source, model):
    stfs.run("rm", source, "step")
    result = stfs.run("rm", source, "embed.*", "-n", "--commit", "--json")
    assert json.loads(result.stdout)["saved"] is None
    assert reference.load(source) == model


def test_a_warning_holds_it_unless_it_is_accepted(stfs, target, source, model):
    assert "accept=config" in stfs.run("rename", target, "s.1", "s.2", "--commit", code=5).stderr
    assert reference.load(source) == model
    stfs.run("undo", target)
    stfs.run("rm", target, "step", "-o", "accept=all", code=2)
    stfs.run("rename", target, "s.1", "s.2", "--commit", "-o", "accept=config")
    model.rename("layers.1.weight", "layers.2.weight")
    assert reference.load(source) == model


def test_running_a_held_command_again_does_not_edit_twice(stfs, folder, model):
    model["layers.2.weight"] = Tensor.random("F32", [4, 4])
    source = model.write(folder / "model.safetensors")
    stfs.run("rm", source, "layers.1.*")
    command = ["set", source, "embed.weight", "embed.weight@1:", "--commit"]
    stfs.run(*command, code=5)
    assert "staged already" in stfs.run(*command, "-o", "accept=config", code=2).stderr
    stfs.run("commit", source, "-o", "accept=config")
    assert reference.load(source)["embed.weight"].shape == [999, 8]
