"""Opening a view or a companion for writing works whenever it comes, or changes nothing."""

import contextlib
import io
import os
import subprocess
import threading

import numpy as np
import pytest

from support import files, reference
from support.models import MIB, Model, Tensor


@pytest.fixture
def model():
    return Model({"w": Tensor.random("F32", [4]), "large": Tensor.random("U8", [4 * MIB])})


@pytest.fixture
def mnt(stfs, source):
    (source.parent / "vocab.txt").write_text("saved")
    return stfs.mount(source.parent)


def npy(value):
    out = io.BytesIO()
    np.save(out, np.full(4, value, np.float32))
    return out.getvalue()


@contextlib.contextmanager
def during_a_commit(mnt, folder):
    mnt.stfs.run("set", mnt, "large", "large@::-1")
    with subprocess.Popen([mnt.stfs.executable, "commit", mnt]) as commit:
        while commit.poll() is None and not list(folder.glob(".stfs-*")):
            pass
        yield
    assert commit.returncode == 0


@pytest.mark.parametrize("mode", ["w", "a"])
def test_edited_companion_is_opened_during_a_commit(mnt, folder, mode):
    for _ in range(3):
        (mnt / ".as/model/vocab.txt").write_text("first")
        with during_a_commit(mnt, folder), open(mnt / ".as/model/vocab.txt", mode) as file:
            file.write("last")
        assert (folder / "vocab.txt").read_text() == "first"
        mnt.commit()
        assert (folder / "vocab.txt").read_text() == ("last" if mode == "w" else "firstlast")


def test_edited_companion_is_truncated_during_a_commit(mnt, folder):
    (mnt / ".as/model/vocab.txt").write_text("first")
    with during_a_commit(mnt, folder):
        os.truncate(mnt / ".as/model/vocab.txt", 2)
    mnt.umount()
    assert (folder / "vocab.txt").read_text() == "fi"


def test_view_is_opened_during_a_commit(mnt, folder, source):
    for value in range(3):
        with during_a_commit(mnt, folder):
            (mnt / ".as/npy/w.npy").write_bytes(npy(value))
        mnt.commit()
        assert reference.load(source)["w"].data == npy(value)[-16:]


@pytest.mark.parametrize("name", [".as/model/vocab.txt", ".as/npy/w.npy"])
def test_open_that_fails_changes_nothing(mnt, name):
    """By this path the kernel cannot look the name up again, so it never finds the real file."""
    with open(mnt / name, "rb") as reader:
        before = reader.read()
        with pytest.raises(OSError, match="Stale file handle"):
            os.open(f"/proc/self/fd/{reader.fileno()}", os.O_WRONLY | os.O_TRUNC)
    assert (mnt / name).stat().st_size == len(before)
    assert (mnt / name).read_bytes() == before
    assert mnt.is_unedited()


@pytest.mark.parallel
def test_writers_that_come_at_once_share_one_file(mnt):
    path, count = mnt / ".as/model/vocab.txt", 8
    barrier = threading.Barrier(count)

    def write(position):
        barrier.wait()
        files.write_at(path, position, b"%d" % position)

    for _ in range(200):
        threads = [threading.Thread(target=write, args=[n]) for n in range(count)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert path.read_text() == "01234567"
        mnt.stfs.run("discard", mnt)


@pytest.mark.parametrize("name", ["vocab.txt", "merges.txt"], ids=["emptied", "new"])
def test_companion_that_a_crash_left_empty_is_flagged(stfs, mnt, folder, name):
    opened = os.open(mnt / ".as/model" / name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    # As a shell redirects.
    descriptor = os.dup(opened)
    os.close(opened)
    mnt.crash()
    files.close_dead(descriptor)
    assert "half written" in stfs.run("commit", folder, code=5).output
    assert (folder / "vocab.txt").read_text() == "saved"
