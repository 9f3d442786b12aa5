"""The history is bounded, and gives way to edits."""

import random

import pytest

from support import files, history, reference
from support.models import KIB, MIB, Model, Tensor

SIZE = 512 * KIB
# The journal, and the room that it keeps in reserve.
OVERHEAD = 384 * KIB


@pytest.fixture
def model():
    return Model({"w": Tensor.of_bytes(version(0)), "small": Tensor.of_bytes(b"12345678")})


def version(number):
    return random.Random(number).randbytes(SIZE)


def rewrite(mnt, number, mode="wb"):
    """Makes step `number`, and returns the log."""
    with open(mnt / "w.bin", mode) as file:
        file.write(version(number))
    return history.log(mnt.stfs, mnt)


def undo_all(mnt):
    """Every step that the log lists must give back the version before it."""
    for step in reversed(history.steps(mnt)):
        mnt.stfs.run("undo", mnt)
        assert (mnt / "w.bin").read_bytes() == version(step["step"] - 1)
    mnt.stfs.run("undo", mnt, code=2)


@pytest.mark.parametrize("mode", ["wb", "r+b"], ids=["truncated", "in-place"])
@pytest.mark.parametrize("end", ["live", "killed"])
@pytest.mark.slow
def test_hundred_rewrites_stay_within_the_bound(stfs, source, mode, end):
    mnt = stfs.mount(source, "history=2MiB")
    for number in range(1, 101):
        log = rewrite(mnt, number, mode)
        assert files.disk_usage(files.stage_of(source)) <= 2 * MIB + SIZE + OVERHEAD
    assert 3 <= len(log["steps"]) <= 4
    assert [step["step"] for step in log["steps"]] == list(range(log["forgotten"] + 1, 101))
    assert str(log["forgotten"]) in stfs.run("log", mnt).stdout
    if end == "killed":
        mnt.crash()
        mnt = stfs.mount(source, "history=2MiB")
        assert history.log(stfs, mnt) == log
        assert files.disk_usage(files.stage_of(source)) <= 2 * MIB + SIZE + OVERHEAD
    stfs.run("undo", mnt, "--to", "0", code=2)
    undo_all(mnt)
    stfs.run("redo", mnt, str(len(log["steps"])))
    mnt.umount()
    assert reference.load(source)["w"].data == version(100)


def test_small_edits_of_a_large_tensor_keep_only_their_blocks(stfs, source):
    mnt = stfs.mount(source, "history=400KiB")
    rewrite(mnt, 1)
    for number in range(40):
        files.write_at(mnt / "w.bin", 5000 * number, b"edit")
        mnt.status()
    stfs.run("undo", mnt, "--to", "1")
    assert (mnt / "w.bin").read_bytes() == version(1)


def test_history_can_be_turned_off(stfs, source):
    mnt = stfs.mount(source, "history=0")
    for number in range(1, 6):
        assert rewrite(mnt, number, "r+b")["steps"] == []
    assert files.disk_usage(files.stage_of(source)) <= SIZE + OVERHEAD
    stfs.run("undo", mnt, code=2)
    mnt.umount()
    assert reference.load(source)["w"].data == version(5)


def test_smaller_bound_applies_to_a_resumed_history(stfs, mnt, source):
    for number in range(1, 9):
        rewrite(mnt, number)
    mnt.crash()
    mnt = stfs.mount(source, "history=1MiB")
    rewrite(mnt, 9)
    assert files.disk_usage(files.stage_of(source)) <= MIB + SIZE + OVERHEAD
    undo_all(mnt)


def test_new_edit_frees_the_steps_that_were_undone(stfs, mnt, source):
    for number in range(1, 9):
        rewrite(mnt, number)
    stfs.run("undo", mnt, "--to", "0")
    rewrite(mnt, 1)
    assert files.disk_usage(files.stage_of(source)) <= SIZE + OVERHEAD


@pytest.mark.parametrize("end", ["live", "killed"])
def test_undoing_more_than_the_bound_costs_no_step(stfs, source, end):
    mnt = stfs.mount(source, "history=64KiB")
    mnt.sh("rm small.bin")
    rewrite(mnt, 1)
    stfs.run("undo", mnt)
    if end == "killed":
        mnt.crash()
        mnt = stfs.mount(source, "history=64KiB")
    stfs.run("undo", mnt)
    assert (mnt / "small.bin").read_bytes() == b"12345678"
    stfs.run("redo", mnt, "2")
    assert (mnt / "w.bin").read_bytes() == version(1)


@pytest.mark.parametrize("size", ["", "-1", "lots", "1X", "99999999999999999999G"])
def test_bad_bound_is_refused(stfs, source, size):
    refusal = stfs.refusal(source, f"history={size}")
    assert refusal.code == 2
    assert "history" in refusal.message


@pytest.mark.root
class TestFullDisk:
    @pytest.fixture
    def folder(self, stfs, folder):
        stfs.sh('mount -t tmpfs -o size=4m tmpfs "$1"', folder)
        return folder

    @pytest.fixture
    def mnt(self, stfs, source):
        return stfs.mount(source, "history=1G")

    @pytest.mark.parametrize("mode", ["wb", "r+b"], ids=["truncated", "in-place"])
    def test_history_gives_way_oldest_first(self, stfs, mnt, source, mode):
        for number in range(1, 21):
            log = rewrite(mnt, number, mode)
        assert log["forgotten"] > 0
        assert log["steps"][-1]["step"] == 20
        mnt.crash()
        mnt = stfs.mount(source, "history=1G")
        assert (mnt / "w.bin").read_bytes() == version(20)
        undo_all(mnt)

    def test_history_gives_way_to_a_new_tensor(self, mnt):
        for number in range(1, 6):
            rewrite(mnt, number)
        large = Tensor.random("U8", [2 * MIB])
        mnt.write("large", large)
        assert mnt.problems() == []
        assert mnt.read()["large"] == large

    def test_history_does_not_stop_the_commit(self, mnt, source):
        for number in range(1, 21):
            rewrite(mnt, number)
        mnt.umount()
        assert reference.load(source)["w"].data == version(20)
