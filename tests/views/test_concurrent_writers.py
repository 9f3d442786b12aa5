"""A view that is open for writing never loses an edit, and never undoes one."""

import numpy as np
import pytest

from support import reference


def saved(source, name):
    tensor = reference.load(source)[name]
    return np.frombuffer(tensor.data, np.float32).reshape(tensor.shape)


def test_a_second_writer_joins_the_first(mnt, source):
    path = mnt / ".as/npy/layers.0.weight.npy"
    mapped = np.load(path, mmap_mode="r+")
    mapped[0, 0] = 10
    mapped.flush()
    path.open("r+b").close()
    mapped[1, 1] = 50
    mapped.flush()
    del mapped
    mnt.umount()
    weight = saved(source, "layers.0.weight")
    assert (weight[0, 0], weight[1, 1]) == (10, 50)


def test_an_old_copy_does_not_undo_a_newer_edit(mnt):
    path = mnt / ".as/npy/layers.0.bias.npy"
    mapped = np.load(path, mmap_mode="r+")
    np.full(4, 99, np.float32).tofile(mnt / "layers.0.bias.bin")
    assert np.load(path).tolist() == [99] * 4
    mapped[0] = 1
    with pytest.raises(OSError, match="Invalid argument"):
        mapped.flush()
    del mapped
    assert np.fromfile(mnt / "layers.0.bias.bin", np.float32).tolist() == [99] * 4
    assert "another way" in "".join(mnt.problems())


def test_an_old_copy_stays_refused_after_a_resume(stfs, mnt, source):
    mapped = np.load(mnt / ".as/npy/layers.0.bias.npy", mmap_mode="r+")
    np.full(4, 99, np.float32).tofile(mnt / "layers.0.bias.bin")
    mapped[0] = 1
    with pytest.raises(OSError, match="Invalid argument"):
        mapped.flush()
    del mapped
    assert mnt.end_by("fusermount3") == 5
    resumed = stfs.mount(source)
    stfs.sh("touch .as/npy/layers.0.bias.npy || true", cwd=resumed.path)
    assert np.fromfile(resumed / "layers.0.bias.bin", np.float32).tolist() == [99] * 4
    assert resumed.problems()


def test_a_view_moved_over_pending_input_mends_it(mnt, source):
    mnt.sh("cd .as/txt; seq 16 > layers.1.weight.txt; echo 1 2 > layers.0.weight.txt")
    mnt.sh("cd .as/txt; mv layers.1.weight.txt layers.0.weight.txt")
    mnt.umount()
    assert saved(source, "layers.0.weight").ravel().tolist() == list(range(1, 17))


@pytest.mark.parametrize("name", ["layers.0.bias.bin", ".as/txt/layers.0.bias.txt"])
def test_a_kill_right_after_close_leaves_a_whole_file(stfs, source, name):
    for value in range(5):
        mnt = stfs.mount(source)
        values = np.full(4, value, np.float32)
        (mnt / name).write_bytes(values.tobytes() if "bin" in name else b"%d\n" % value * 4)
        mnt.crash()
        stfs.run("commit", source)
        assert saved(source, "layers.0.bias").tolist() == values.tolist()
