"""Seeded renames and ties, then `stfs discard GLOB`, which must cost no tensor and bend no tie."""

import os
import random

import pytest

from support.models import Model, Tensor

NAMES = list("abcdef")


@pytest.fixture
def model():
    return Model({name: Tensor.of_bytes(name.encode()) for name in NAMES[:4]}, {"tie": "a"})


def shuffle_names(mnt, chance):
    for _ in range(chance.randint(1, 6)):
        taken = [name for name in NAMES if (mnt / f"{name}.bin").exists()]
        old, new = chance.choice(taken), chance.choice(sorted(set(NAMES) - set(taken)))
        for ending in ("bin", "json"):
            os.rename(mnt / f"{old}.{ending}", mnt / f"{new}.{ending}")


@pytest.mark.parametrize("seed", range(4))
def test_partial_discards_keep_every_tensor(stfs, mnt, model, source, seed):
    chance = random.Random(seed)
    for _ in range(25):
        shuffle_names(mnt, chance)
        before = mnt.read()
        names = chance.sample(sorted(before.tensors), chance.randint(1, 2))
        globs = [*names, "tie"] if chance.random() < 0.5 else names
        refused = stfs.run("discard", mnt, *globs, code=(0, 5)).returncode
        after = mnt.read()
        assert sorted(tensor.data for tensor in after.tensors.values()) == [b"a", b"b", b"c", b"d"]
        assert (mnt / "tie.bin").read_bytes() == b"a"
        assert mnt.problems() == []
        if refused:
            assert after == before
        else:
            assert all(after[name] == model[name] for name in names if name in model.tensors)
    mnt.crash()
    resumed = stfs.mount(source)
    assert resumed.read() == after
    stfs.run("discard", resumed, "*")
    assert resumed.is_unedited()
