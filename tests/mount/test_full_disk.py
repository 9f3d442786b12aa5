"""A real filesystem that runs out of space."""

import errno
import mmap
import os

import pytest

from support import files, reference
from support.models import MIB, Model, Tensor

pytestmark = pytest.mark.root


@pytest.fixture
def folder(stfs, folder):
    stfs.sh('mount -t tmpfs -o size=4m tmpfs "$1"', folder)
    return folder


@pytest.fixture
def model():
    return Model({"w": Tensor.random("U8", [MIB]), "small": Tensor.of_bytes(b"12345678")})


def fill(path):
    """Writes until the disk is full."""
    with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)), open(path, "wb") as file:
        file.writelines([b"x" * MIB] * 8)


def make_and_remove(path):
    for _ in range(10_000):
        path.mkdir()
        path.rmdir()


@pytest.fixture
def edited(mnt, model, folder):
    """An edit is staged, and then the disk fills up."""
    files.write_at(mnt / "small.bin", 0, b"edit")
    assert mnt.problems() == []
    fill(folder / "ballast")
    result = model.copy()
    result.patch("small", 0, b"edit")
    return result


def test_commit_fails_cleanly_and_works_once_there_is_room(mnt, model, source, folder, edited):
    before = files.names(folder)
    assert "space" in mnt.umount(code=5).output
    assert reference.load(source) == model
    assert files.names(folder) == before
    assert mnt.read() == edited

    (folder / "ballast").unlink()
    mnt.umount()
    assert reference.load(source) == edited


def test_output_is_the_way_out(mnt, tmp_path, edited):
    assert "output=" in mnt.commit(code=5).output
    mnt.commit("-o", f"output={tmp_path / 'roomy.safetensors'}")
    assert reference.load(tmp_path / "roomy.safetensors") == edited


def test_edits_outlast_an_unmount_and_a_remount_on_the_full_disk(stfs, mnt, source, edited):
    assert mnt.end_by("fusermount3") == 5
    assert stfs.mount(source).read() == edited


def test_write_that_does_not_fit_fails_and_spares_earlier_edits(mnt, model, source):
    files.write_at(mnt / "small.bin", 0, b"edit")
    fill(mnt / "big.tmp")
    (mnt / "big.tmp").unlink()
    mnt.umount()
    model.patch("small", 0, b"edit")
    assert reference.load(source) == model


def test_tensor_whose_write_failed_is_not_committed_half_done(mnt, model, source, folder):
    (folder / "ballast").write_bytes(bytes(5 * MIB // 2))
    with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
        files.write_at(mnt / "w.bin", 0, b"n" * MIB)
    (folder / "ballast").unlink()
    assert mnt.end_by("fusermount3") == 5
    assert reference.load(source) == model


def test_only_copy_survives_when_it_cannot_be_rescued(stfs, mnt, model, source, folder):
    """The model without `w` would fit, but a copy of `w` does not."""
    mnt.sh("mv w.bin w.bin~")
    (folder / "ballast").write_bytes(bytes(5 * MIB // 2))
    assert mnt.end_by("fusermount3") == 5
    assert (stfs.mount(source) / "w.bin~").read_bytes() == model["w"].data


def test_statfs_tells_the_room_left_for_edits(mnt, folder):
    def available(path):
        status = os.statvfs(path)
        return status.f_bavail * status.f_frsize

    assert available(mnt) == pytest.approx(available(folder), abs=64 * 1024)
    fill(folder / "ballast")
    assert available(mnt) == 0


def test_status_tells_of_a_repair_that_did_not_fit(stfs, source, folder):
    source.write_bytes(source.read_bytes() + b"trailing")
    fill(folder / "ballast")
    assert stfs.mount(source, "repair").end_by("fusermount3") == 5
    assert "not been repaired" in stfs.run("status", source, code=1).output

    output = f"output={folder / 'mended.safetensors'}"
    assert stfs.mount(source, "repair", output).end_by("fusermount3") == 5
    assert "not been written" in stfs.run("status", source, "-o", output, code=5).output


def test_a_write_that_failed_is_not_read_back(stfs, mnt, model, folder):
    assert mnt.read() == model
    fill(folder / "ballast")
    with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
        files.write_at(mnt / "small.bin", 0, b"edit")
    assert mnt.read() == model


def test_a_crashed_stage_opens_on_the_full_disk(stfs, mnt, source, folder):
    descriptor = os.open(mnt / "small.bin", os.O_WRONLY | os.O_APPEND)
    try:
        os.write(descriptor, b"more")
        fill(folder / "ballast")
        # Uses up the room that the journal keeps in reserve.
        for name in ["x" * 200, "x"]:
            with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
                make_and_remove(mnt / name)
        mnt.crash()
    finally:
        files.close_dead(descriptor)
    assert "half written" in stfs.run("status", source, code=5).stdout


@pytest.fixture
def mapping(mnt, folder):
    """The kernel has dropped its first page, before anything else was staged."""
    with open(mnt / "w.bin", "r+b") as file:
        mapping = mmap.mmap(file.fileno(), 0)
    with mapping:
        fill(folder / "ballast")
        mapping[:4096] = b"1" * 4096
        with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
            mapping.flush()
        (folder / "ballast").unlink()
        yield mapping


@pytest.mark.parametrize("goes_on", [False, True])
def test_mapping_that_lost_its_first_page_is_flagged(stfs, mnt, model, source, mapping, goes_on):
    if goes_on:
        mapping[4096:8192] = b"2" * 4096
    mapping.close()
    assert "w.bin: it may be half written" in mnt.umount(code=5).output
    assert mnt.end_by("fusermount3") == 5
    resumed = stfs.mount(source)
    assert "half written" in resumed.commit(code=5).output
    assert reference.load(source) == model
    (resumed / "w.bin").write_bytes(bytes(MIB))
    resumed.umount()
    assert reference.load(source)["w"].data == bytes(MIB)


@pytest.mark.parametrize("mend", ["touch w.bin", "stfs discard .", "stfs discard . w"])
def test_flag_that_the_journal_never_had_can_be_lifted(mnt, mapping, mend):
    mapping.close()
    assert mnt.problems()
    mnt.stfs.sh(mend, cwd=mnt.path)
    assert not mnt.problems()
    mnt.umount()
