"""Edits that an earlier mount left staged."""

import os

import pytest

from support import files, reference
from support.models import Tensor
from support.processes import is_mounted


@pytest.fixture
def edited(mnt, model):
    """The model that a killed daemon had staged."""
    mnt.sh("""
        printf edit 1<>embed.weight.bin
        rm layers.0.bias.*
        mv step.bin epoch.bin; mv step.json epoch.json
        truncate -s 4 layers.1.weight.bin; truncate -s 64 layers.1.weight.bin
        sed -i s/someone/nobody/ __metadata__.json
    """)
    mnt.write("new", Tensor.of_bytes(b"new"))
    assert mnt.problems() == []
    mnt.crash()

    result = model.copy()
    result.patch("embed.weight", 0, b"edit")
    del result["layers.0.bias"]
    result.rename("step", "epoch")
    result.patch("layers.1.weight", 4, bytes(60))
    result.metadata["author"] = "nobody"
    result["new"] = Tensor.of_bytes(b"new")
    return result


def test_next_mount_resumes_and_umount_lists_and_commits(stfs, source, edited):
    mnt = stfs.mount(source)
    assert "resum" in mnt.log.lower()
    assert mnt.read() == edited
    assert "embed.weight" in mnt.umount().output
    assert reference.load(source) == edited
    assert files.names(source.parent) == [source.name]


def test_mount_that_only_browsed_leaves_them_staged(stfs, model, source, edited):
    mnt = stfs.mount(source)
    assert mnt.read() == edited
    assert mnt.end_by("fusermount3") == 5
    assert reference.load(source) == model
    assert stfs.mount(source).read() == edited


def test_mount_that_edited_further_commits_everything(stfs, source, edited):
    mnt = stfs.mount(source)
    mnt.sh("rm new.*")
    assert mnt.end_by("fusermount3") == 0
    del edited["new"]
    assert reference.load(source) == edited


def test_discarding_a_part_is_more_than_browsing(stfs, mnt, model, source):
    mnt.sh("rm layers.0.bias.*; echo >>step.bin")
    assert mnt.end_by("fusermount3") == 5
    resumed = stfs.mount(source)
    stfs.run("discard", resumed, "step")
    assert resumed.end_by("fusermount3") == 0
    del model["layers.0.bias"]
    assert reference.load(source) == model


def test_read_only_mount_shows_the_file_and_leaves_the_stage(stfs, model, source, edited):
    mnt = stfs.mount(source, "ro")
    assert mnt.read() == model
    mnt.umount()
    assert stfs.mount(source).read() == edited


@pytest.mark.parametrize("in_place", [True, False], ids=["in-place", "replaced"])
@pytest.mark.usefixtures("edited")
def test_edits_to_a_source_that_changed_are_refused_but_kept(stfs, model, source, in_place):
    stage = files.stage_of(source)
    staged = {path: path.read_bytes() for path in stage.rglob("*") if path.is_file()}
    model.patch("embed.weight", 9000, b"theirs")
    model.write(source if in_place else source.with_name("incoming")).rename(source)

    assert "discard" in stfs.refusal(source).message
    stfs.run("commit", "--force", source, code=5)
    assert {path: path.read_bytes() for path in staged} == staged

    stfs.run("discard", source)
    assert stfs.mount(source).read() == model


@pytest.mark.parametrize("mend", ["touch embed.weight.bin", "cp ../whole embed.weight.bin"])
def test_file_open_at_the_crash_is_a_problem_until_vouched_for(stfs, mnt, model, source, mend):
    descriptor = os.open(mnt / "embed.weight.bin", os.O_WRONLY)
    try:
        os.write(descriptor, b"half")
        os.fsync(descriptor)
        mnt.crash()
    finally:
        files.close_dead(descriptor)
    model.patch("embed.weight", 0, b"half")
    (stfs.root / "whole").write_bytes(model["embed.weight"].data)

    # The mark must outlast a mount that ignores it.
    assert stfs.mount(source).end_by("fusermount3") == 5
    mnt = stfs.mount(source)
    assert mnt.read() == model
    assert "embed.weight.bin" in mnt.commit(code=5).output
    mnt.sh(mend)
    mnt.umount()
    assert reference.load(source) == model


def test_stale_mountpoint_is_recognised_and_cleared(stfs, mnt, model, source):
    mnt.sh("rm step.*")
    mnt.kill()
    assert "stfs umount" in stfs.run(source, mnt, code=4).stderr
    assert "stfs umount" in stfs.run("status", mnt, code=(4, 5)).stderr

    stfs.run("umount", mnt)
    assert not is_mounted(mnt.path)
    assert reference.load(source) == model
    assert stfs.mount(source, at=mnt.path).status()["removed"] == ["step"]
