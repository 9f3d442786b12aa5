"""Every unmount commits, but accidents are not saved."""

import mmap
import os
import signal

import pytest

from support import files, reference
from support.processes import is_mounted

WAYS = ["fusermount3", pytest.param("umount", marks=pytest.mark.root), "SIGTERM", "SIGINT"]
EDIT = "printf edit | dd of=embed.weight.bin conv=notrunc status=none"


@pytest.fixture
def edited(model):
    result = model.copy()
    result.patch("embed.weight", 0, b"edit")
    return result


@pytest.mark.parametrize("way", WAYS)
def test_every_unmount_commits(mnt, source, edited, way):
    mnt.sh(EDIT)
    assert mnt.end_by(way) == 0
    assert reference.load(source) == edited
    assert files.names(source.parent) == [source.name]


@pytest.mark.root
@pytest.mark.parametrize("same_place", [False, True], ids=["elsewhere", "same-place"])
def test_unmount_commits_though_a_new_mount_follows_at_once(stfs, mnt, source, edited, same_place):
    """The kernel gives the freed device number to the next mount."""
    other = edited.write(source.with_name("other.safetensors"))
    mnt.sh(EDIT)
    assert mnt.problems() == []
    mnt.daemon.send(signal.SIGSTOP)
    try:
        stfs.sh('umount --no-canonicalize --internal-only --lazy "$1"', mnt)
        successor = stfs.mount(other, "ro", at=mnt.path if same_place else None)
    finally:
        mnt.daemon.send(signal.SIGCONT)
    assert mnt.daemon.wait() == 0
    assert reference.load(source) == successor.read() == edited


def test_a_signal_commits_a_detached_mount_that_is_still_held(stfs, mnt, source, edited):
    other = edited.write(source.with_name("other.safetensors"))
    mnt.sh(EDIT)
    held = os.open(mnt, os.O_PATH)
    try:
        stfs.sh('fusermount3 -uz "$1"', mnt)
        successor = stfs.mount(other, "ro", at=mnt.path)
        mnt.daemon.send(signal.SIGTERM)
        assert mnt.daemon.wait() == 0
    finally:
        os.close(held)
    assert reference.load(source) == successor.read() == edited


def test_umount_returns_once_the_file_is_saved(stfs, mnt, source, edited):
    mnt.sh(EDIT)
    report = stfs.run("umount", mnt).output
    assert reference.load(source) == edited
    assert not is_mounted(mnt.path)
    assert source.name in report


def test_status_waits_for_the_commit_of_a_plain_unmount(stfs, source, edited):
    path = stfs.mountpoint()
    stfs.run(source, path)
    stfs.sh(EDIT, cwd=path)
    stfs.sh('fusermount3 -u "$1" && stfs status "$2"', path, source)
    assert reference.load(source) == edited


def test_times_modes_and_idle_opens_are_no_edit(mnt, source):
    untouched = files.identity(source)
    mnt.sh("touch step.bin; chmod 600 step.json; : <>embed.weight.bin")
    mnt.umount()
    assert files.identity(source) == untouched
    assert files.names(source.parent) == [source.name]


@pytest.mark.parametrize("way", WAYS)
def test_reading_touches_neither_the_file_nor_its_folder(stfs, model, source, way):
    os.utime(source.parent, (1000, 1000))
    before = files.identity(source), files.identity(source.parent)
    mnt = stfs.mount(source)
    assert mnt.read() == model
    assert mnt.end_by(way) == 0
    assert (files.identity(source), files.identity(source.parent)) == before


@pytest.mark.parametrize("way", ["fusermount3", "SIGTERM"])
def test_wrong_size_is_kept_out_of_the_file_but_not_lost(stfs, mnt, model, source, way):
    untouched = files.identity(source)
    mnt.sh("printf extra >>step.bin")
    assert mnt.end_by(way) == 5
    assert "step.bin" in mnt.log
    assert files.identity(source) == untouched
    assert "step.bin" in stfs.run("status", source, code=5).output
    assert (stfs.mount(source) / "step.bin").read_bytes() == model["step"].data + b"extra"


def test_file_open_for_writing_blocks_commands(stfs, mnt, source, edited):
    with open(mnt / "embed.weight.bin", "r+b", buffering=0) as file:
        file.write(b"edit")
        for command in ("commit", "discard", "umount"):
            assert "embed.weight.bin" in stfs.run(command, mnt, code=(4, 5)).output
    mnt.umount()
    assert reference.load(source) == edited


def test_file_mapped_for_writing_blocks_the_commit(mnt, source, edited):
    with open(mnt / "embed.weight.bin", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
        file.close()
        mapping[:4] = b"edit"
        assert "embed.weight.bin" in mnt.commit(code=5).output
    mnt.umount()
    assert reference.load(source) == edited


def test_signal_does_not_save_a_half_written_file(stfs, mnt, source):
    untouched = files.identity(source)
    descriptor = os.open(mnt / "embed.weight.bin", os.O_WRONLY)
    try:
        os.write(descriptor, b"half")
        os.fsync(descriptor)
        assert mnt.end_by("SIGTERM") == 5
    finally:
        files.close_dead(descriptor)
    assert "embed.weight.bin" in mnt.log
    assert files.identity(source) == untouched
    assert files.read_at(stfs.mount(source) / "embed.weight.bin", 0, 4) == b"half"


def test_busy_mount_stays_up_and_usable(mnt, model, source):
    with open(mnt / "step.bin", "rb"):
        assert "busy" in mnt.umount(code=4).output.lower()
    mnt.sh("rm step.*")
    assert mnt.end_by("fusermount3") == 0
    del model["step"]
    assert reference.load(source) == model


def test_removing_everything_needs_force(stfs, mnt, model, source):
    mnt.sh("rm -- *.bin")
    assert "--force" in mnt.umount(code=5).output
    assert mnt.end_by("fusermount3") == 5
    assert reference.load(source) == model

    stfs.mount(source).umount("--force")
    assert reference.load(source).tensors == {}


def test_rm_rf_of_the_mountpoint_is_not_saved(stfs, mnt, model, source):
    stfs.sh('rm -rf "$1"', mnt, code=1)
    assert mnt.end_by("fusermount3") == 5
    assert reference.load(source) == model
