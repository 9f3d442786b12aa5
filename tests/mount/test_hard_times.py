"""Staged edits through a failing disk, a restart, and a shortage of descriptors."""

import os
import random
import subprocess
from pathlib import Path

import pytest
from stages import frozen

from support import files, reference
from support.models import KIB, MIB, Model, Tensor

FEW_DESCRIPTORS = ("prlimit", "--nofile=64")


@pytest.fixture
def model():
    return Model({"w": Tensor.random("U8", [8 * KIB]), "spare": Tensor.random("U8", [8])})


@pytest.fixture
def on_failed_disk(stfs, folder, tmp_path, model):
    """A mount with edits, on an ext4 that has since stopped writing. `model` gets the edits."""
    stfs.sh("truncate -s 16M disk; mkfs.ext4 -q disk")
    mounting = ["mount", "-o", "loop,errors=remount-ro", tmp_path / "disk", folder]
    if subprocess.run(mounting).returncode:
        pytest.skip("this kernel cannot mount an ext4 image")
    mnt = stfs.mount(model.write(folder / "model.safetensors"))
    mnt.sh("printf edit | dd of=w.bin conv=notrunc status=none; echo note > notes.txt")
    model.patch("w", 0, b"edit")
    device = Path(stfs.sh('findmnt -no SOURCE "$1"', folder).stdout.strip()).name
    trigger = Path("/sys/fs/ext4", device, "trigger_fs_error")
    if not os.access(trigger, os.W_OK):
        pytest.skip("this machine cannot make an ext4 fail")
    trigger.write_text("test")
    return mnt


@pytest.mark.root
def test_a_mount_saves_elsewhere_once_its_disk_has_failed(on_failed_disk, model, tmp_path):
    mnt, output = on_failed_disk, tmp_path / "rescued.safetensors"
    assert files.read_at(mnt / "w.bin", 0, 4) == b"edit"
    assert "output=" in mnt.commit(code=5).output
    mnt.commit("-o", f"output={output}")
    assert reference.load(output) == model
    assert (files.unsaved_of(output) / "notes.txt").read_text() == "note\n"


@pytest.mark.root
def test_a_command_saves_from_a_failed_disk(stfs, on_failed_disk, folder, model, tmp_path):
    output = tmp_path / "rescued.safetensors"
    assert on_failed_disk.end_by("fusermount3") == 5
    stfs.run("commit", folder / "model.safetensors", "-o", f"output={output}")
    assert reference.load(output) == model


def test_an_undo_after_a_restart_gives_back_whole_files(stfs, mnt, source, model, tmp_path):
    mnt.sh("printf edit | dd of=w.bin conv=notrunc status=none")
    model.patch("w", 0, b"edit")
    stfs.run("log", mnt)
    mnt.sh("echo too short > w.bin")
    assert mnt.end_by("fusermount3") == 5

    later = tmp_path / "later"
    later.mkdir()
    frozen.thaw(frozen.freeze(source.parent), later, restarted=True)
    stfs.run("undo", later / source.name)
    stfs.run("commit", later / source.name)
    assert reference.load(later / source.name) == model


def many_tensors(count):
    return Model({f"t{i}": Tensor.random("U8", [8 * KIB]) for i in range(count)})


def edit_all(mnt, model, count):
    for i in range(count):
        files.write_at(mnt / f"t{i}.bin", 0, b"edit")
        model.patch(f"t{i}", 0, b"edit")


def test_more_edited_files_than_descriptors(stfs, folder, tmp_path):
    model = many_tensors(200)
    source = model.write(folder / "many.safetensors")
    mnt = stfs.mount(source, through=FEW_DESCRIPTORS)
    edit_all(mnt, model, 200)
    copy = tmp_path / "copy.safetensors"
    copy.write_bytes((mnt / ".as/model/many.safetensors").read_bytes())
    assert reference.load(copy) == model
    mnt.umount()
    assert reference.load(source) == model


@pytest.mark.parametrize("command", ["commit", "discard"])
def test_an_open_model_outlasts_its_staged_files(stfs, folder, tmp_path, command):
    model = many_tensors(20)
    mnt = stfs.mount(model.write(folder / "many.safetensors"))
    edit_all(mnt, model, 20)
    copy = tmp_path / "copy.safetensors"
    with open(mnt / ".as/model/many.safetensors", "rb") as opened:
        stfs.run(command, mnt)
        copy.write_bytes(opened.read())
    assert reference.load(copy) == model


def test_far_apart_writes_to_a_large_file_survive_a_kill(stfs, folder):
    model = Model({"w": Tensor.random("U8", [33 * MIB])})
    source = model.write(folder / "large.safetensors")
    mnt = stfs.mount(source)
    # The map of staged blocks has a page for each 8 MiB, and the third stays empty.
    for offset in (8 * MIB - 5000, 16 * MIB - 9000, 24 * MIB, 32 * MIB + 1):
        data = random.Random(offset).randbytes(9000)
        files.write_at(mnt / "w.bin", offset, data)
        model.patch("w", offset, data)
    assert mnt.problems() == []
    mnt.crash()
    stfs.run("commit", source)
    assert reference.load(source) == model
