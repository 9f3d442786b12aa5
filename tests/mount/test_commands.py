"""`stfs status`, `commit` and `discard`, on a mount and on an unmounted source."""

import json

import pytest

from support import files, reference
from support.models import Tensor

CLEAN = {
    "added": [],
    "removed": [],
    "modified": [],
    "renamed": [],
    "metadata_changed": False,
    "problems": [],
}
EDITS = """
    cp step.bin new.bin; cp step.json new.json
    rm layers.0.bias.*
    printf edit 1<>embed.weight.bin
    mv layers.1.weight.bin moved.bin; mv layers.1.weight.json moved.json
    sed -i s/someone/nobody/ __metadata__.json
"""
CHANGES = {
    "added": ["new"],
    "removed": ["layers.0.bias"],
    "modified": ["embed.weight"],
    "renamed": [{"from": "layers.1.weight", "to": "moved"}],
    "metadata_changed": True,
    "problems": [],
}


@pytest.fixture
def edited(model):
    """`model` after EDITS."""
    result = model.copy()
    result["new"] = result["step"]
    del result["layers.0.bias"]
    result.patch("embed.weight", 0, b"edit")
    result.rename("layers.1.weight", "moved")
    result.metadata["author"] = "nobody"
    return result


@pytest.fixture
def left_staged(mnt, source):
    """The source, unmounted, with EDITS in its stage."""
    mnt.sh(EDITS)
    assert mnt.problems() == []
    mnt.crash()
    return source


def test_status_lists_each_kind_of_change(stfs, mnt):
    assert mnt.status().items() >= CLEAN.items()
    mnt.sh(EDITS)
    assert mnt.status().items() >= CHANGES.items()
    text = stfs.run("status", mnt).stdout
    for word in ("new", "layers.0.bias", "embed.weight", "layers.1.weight", "moved", "metadata"):
        assert word in text


def test_edits_that_cancel_out_are_no_change(mnt, source):
    untouched = files.identity(source)
    mnt.sh("mv step.bin x.bin; mv x.bin step.bin; cp step.bin y.bin; rm y.bin")
    assert mnt.status().items() >= CLEAN.items()
    mnt.umount()
    assert files.identity(source) == untouched


def test_commit_leaves_a_clean_mount_that_can_be_edited_again(mnt, source, edited):
    mnt.sh(EDITS)
    mnt.commit()
    assert reference.load(source) == mnt.read() == edited
    assert mnt.status().items() >= CLEAN.items()
    assert files.names(source.parent) == [source.name]

    committed = files.identity(source)
    mnt.commit()
    assert files.identity(source) == committed

    files.write_at(mnt / "moved.bin", 3, b"again")
    edited.patch("moved", 3, b"again")
    mnt.umount()
    assert reference.load(source) == edited


def test_discard_leaves_no_stale_name_size_or_page(stfs, mnt, model, source):
    untouched, listing = files.identity(source), files.names(mnt)
    mnt.sh(EDITS + "printf long >>step.bin; cat -- * >/dev/null; ! test -e layers.0.bias.bin")
    stfs.run("discard", mnt)
    assert (mnt / "step.bin").stat().st_size == 8
    assert not (mnt / "new.bin").exists()
    assert files.names(mnt) == listing
    assert mnt.read() == model
    mnt.umount()
    assert files.identity(source) == untouched
    assert files.names(source.parent) == [source.name]


def test_discard_restores_just_the_matching_tensors(stfs, mnt, model, source, edited):
    mnt.sh(EDITS)
    stfs.run("discard", mnt, "layers.0.*", "emb?d.weight", "new")
    del edited["new"]
    for name in ("layers.0.bias", "embed.weight"):
        edited[name] = model[name]
    assert mnt.read() == edited
    mnt.umount()
    assert reference.load(source) == edited


def test_discard_undoes_a_rename(stfs, mnt, model):
    mnt.sh("mv step.bin epoch.bin; mv step.json epoch.json")
    stfs.run("discard", mnt, "step")
    assert mnt.read() == model


def move(old, new):
    return f"mv {old}.bin {new}.bin; mv {old}.json {new}.json;"


@pytest.mark.parametrize("name", ["layers.0.weight", "layers.1.weight"])
def test_discarding_one_side_of_a_swap_restores_both(stfs, mnt, model, name):
    one, other = "layers.0.weight", "layers.1.weight"
    mnt.sh(move(one, "t") + move(other, one) + move("t", other))
    stfs.run("discard", mnt, name)
    assert mnt.read() == model


def test_a_rename_is_not_undone_at_the_cost_of_a_tensor(stfs, mnt, model):
    mnt.sh(move("step", "epoch") + move("layers.0.bias", "step"))
    before = mnt.read()
    assert "discard both" in stfs.run("discard", mnt, "epoch", code=5).output
    assert mnt.read() == before
    stfs.run("discard", mnt, "epoch", "step")
    assert mnt.read() == model


def test_discard_after_a_commit_returns_to_that_commit(stfs, mnt, edited):
    mnt.sh(EDITS)
    mnt.commit()
    mnt.write("moved", Tensor.of_bytes(b"regretted"))
    stfs.run("discard", mnt)
    assert mnt.read() == edited


def test_umount_discard(mnt, source):
    untouched = files.identity(source)
    mnt.sh(EDITS + "echo broken >step.json")
    mnt.umount("--discard")
    assert files.identity(source) == untouched
    assert files.names(source.parent) == [source.name]


def test_status_of_a_source_without_edits(stfs, source):
    assert json.loads(stfs.run("status", "--json", source).stdout).items() >= CLEAN.items()
    assert files.names(source.parent) == [source.name]


def test_status_then_commit_of_an_unmounted_source(stfs, left_staged, edited):
    status = json.loads(stfs.run("status", "--json", left_staged, code=5).stdout)
    assert status.items() >= CHANGES.items()
    stfs.run("commit", left_staged)
    assert reference.load(left_staged) == edited
    assert files.names(left_staged.parent) == [left_staged.name]


def test_discard_on_an_unmounted_source(stfs, left_staged, model):
    stfs.run("discard", left_staged, "layers.0.bias")
    assert json.loads(stfs.run("status", "--json", left_staged, code=5).stdout)["removed"] == []
    stfs.run("discard", left_staged)
    assert reference.load(left_staged) == model
    assert files.names(left_staged.parent) == [left_staged.name]
