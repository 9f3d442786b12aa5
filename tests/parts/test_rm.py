"""`stfs rm`."""

import json

import pytest

from support import reference
from support.models import Model, Tensor

TIES = {"head.w": "embed.w", "out.w": "embed.w"}


@pytest.fixture
def model():
    names = ["embed.w", "ema.a.w", "ema.b.w"]
    return Model({name: Tensor.random("F32", [2], name) for name in names}, TIES)


@pytest.mark.parametrize("options", [[], ["tree"]])
def test_it_removes_the_matches_in_one_step(stfs, source, model, options):
    mnt = stfs.mount(source, *options)
    result = stfs.run("rm", mnt, "ema.*", "out.w", "--except", "*.b.*", "--json")
    assert json.loads(result.stdout) == {"removed": ["ema.a.w", "out.w"], "dry_run": False}
    assert not list(mnt.path.glob("out*"))
    stfs.run("undo", mnt)
    assert mnt.is_unedited()
    stfs.run("redo", mnt)
    mnt.umount()
    del model["ema.a.w"], model.metadata["out.w"]
    assert reference.load(source) == model


def test_a_tie_keeps_the_values_of_its_tensor(stfs, source, model):
    stfs.run("rm", source, "embed.w", "--commit")
    model.rename("embed.w", "head.w")
    assert reference.load(source) == Model(model.tensors, {"out.w": "head.w"})


@pytest.mark.parametrize("arguments", [["ema.*", "none"], ["ema.*", "--except", "*"]])
def test_a_slip_removes_nothing(stfs, mnt, arguments):
    stfs.run("rm", mnt, *arguments, code=2)
    assert mnt.is_unedited()
