"""A path that stfs gives other bytes gets a later time, which rsync and make go by."""

import os

import pytest

from support.models import Model, Tensor

PATHS = ["a.b.bin", ".as/npy/a.b.npy"]
SWAP = r"stfs rename . '^(.)\.(.)$' '\2.\1'"
MOVES = "mv a.b.bin t; mv b.a.bin a.b.bin; mv t b.a.bin"


@pytest.fixture
def model():
    return Model({name: Tensor.random("F32", [4], seed=name) for name in ("a.b", "b.a")})


def look(mnt):
    return [((mnt / path).read_bytes(), os.stat(mnt / path).st_mtime_ns) for path in PATHS]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("true", SWAP),
        ("true", "stfs set . a.b b.a"),
        (MOVES, "stfs undo . --to 0"),
        (f"{SWAP}; stfs undo .", "stfs redo ."),
        (MOVES, "stfs discard . '*'"),
        (MOVES, "stfs discard ."),
        ("printf x 1<>a.b.bin", "stfs undo ."),
    ],
)
def test_other_bytes_come_with_a_later_time(stfs, mnt, first, second):
    stfs.sh(first, cwd=mnt.path)
    before = look(mnt)
    stfs.sh(second, cwd=mnt.path)
    for (old, earlier), (new, later) in zip(before, look(mnt), strict=True):
        assert new != old
        assert later > earlier


def test_the_time_outlasts_a_resume(stfs, mnt, source):
    stfs.sh(f"printf x 1<>a.b.bin; printf y 1<>b.a.bin; {SWAP}", cwd=mnt.path)
    before = look(mnt)
    mnt.crash()
    assert look(stfs.mount(source)) == before
