"""Commands on many tensors stay whole, and cost no more than they must."""

import json
import os
import subprocess

import pytest

from support import files, models, reference
from support.models import MIB, Model, Tensor

ONE = Tensor.random("F16", [1])


def many(count, ties=0):
    return Model({f"w{n}": ONE for n in range(count)}, {f"t{n}": f"w{n}" for n in range(ties)})


@pytest.mark.slow
def test_kill_leaves_all_of_a_cast_or_none(stfs, folder):
    source = many(20_000).write(folder / "m.safetensors")
    mnt = stfs.mount(source)
    with subprocess.Popen([stfs.executable, "cast", mnt, "F32"]) as client:
        # A few kilobytes in the stage are more than its preamble, and less than the whole cast.
        stage = files.stage_of(source)
        while (
            client.poll() is None
            and sum(path.stat().st_size for path in stage.glob("journal")) < 4096
        ):
            pass
        mnt.crash()
    stfs.run("commit", source)
    assert len({tensor.dtype for tensor in reference.load(source).tensors.values()}) == 1


@pytest.mark.large
@pytest.mark.slow
def test_casts_keep_no_memory_past_their_commit(stfs, folder):
    mnt = stfs.mount(many(5000).write(folder / "m.safetensors"))

    def peak_after(rounds):
        for dtype in ["F32", "F64"] * rounds:
            stfs.run("cast", mnt, dtype)
            mnt.commit()
        return mnt.daemon.peak_memory()

    settled = peak_after(5)
    # Keeping 64 bytes for each tensor of each cast would add 12 MiB.
    assert peak_after(20) - settled < 6 * MIB


# Trying every name on every tensor would take these tests hours, far past the limit for a hang.
@pytest.mark.large
@pytest.mark.slow
def test_long_lists_of_names(stfs, folder):
    mnt = stfs.mount(many(60_000).write(folder / "m.safetensors"))
    names = [f"w{n}" for n in range(0, 60_000, 3)]
    stfs.run("cast", mnt, "F32", *names)
    assert sorted(mnt.status()["modified"]) == sorted(names)
    stfs.run("discard", mnt, *(f"{name}.bin" for name in names[1:]))
    assert mnt.status()["modified"] == names[:1]


@pytest.mark.large
@pytest.mark.slow
def test_as_many_ties_as_tensors(stfs, folder):
    source = many(40_000, ties=40_000).write(folder / "m.safetensors")
    mnt = stfs.mount(source)
    assert len(json.loads(stfs.run("cast", "--json", mnt, "F32").stdout)["cast"]) == 40_000
    stfs.run("discard", mnt, "w*")
    assert mnt.is_unedited()
    os.rename(mnt / "w7.bin", mnt / "last.bin")
    mnt.umount()
    assert models.read_header(source)[0]["__metadata__"]["t7"] == "last"
