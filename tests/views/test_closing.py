"""What `close` promises when several processes close one written view."""

import io
import os
import random
import threading
import time

import numpy as np
import pytest

from support import files, reference
from support.models import Model, Tensor

COUNT = 3000


@pytest.fixture
def model():
    return Model({"w": Tensor.random("F32", [COUNT])})


@pytest.mark.parallel
@pytest.mark.slow
def test_tensor_is_new_when_either_of_two_closes_returns(mnt):
    generator = random.Random(0)
    for number in range(400):
        values = np.full(COUNT, number, np.float32)
        whole = io.BytesIO()
        np.save(whole, values)
        descriptor = os.open(mnt / ".as/npy/w.npy", os.O_WRONLY | os.O_TRUNC)
        os.write(descriptor, whole.getvalue())
        other = threading.Thread(target=os.close, args=[os.dup(descriptor)])
        other.start()
        time.sleep(generator.uniform(0, 0.0006))
        os.close(descriptor)
        shown = (mnt / "w.bin").read_bytes()
        other.join()
        assert shown == values.tobytes(), f"stale in round {number}"


@pytest.mark.parametrize("way_out", ["rm", "save", "discard"])
def test_a_view_that_a_crash_cut_off_blocks_the_commit(stfs, mnt, model, source, way_out):
    half = io.BytesIO()
    np.save(half, np.zeros(COUNT, np.float32))
    descriptor = os.open(mnt / ".as/npy/w.npy", os.O_WRONLY | os.O_TRUNC)
    os.write(descriptor, half.getvalue())
    os.fsync(descriptor)
    assert (mnt / "w.bin").read_bytes() == bytes(4 * COUNT)
    mnt.crash()
    files.close_dead(descriptor)

    mnt = stfs.mount(source)
    assert "half written" in mnt.commit(code=5).output
    if way_out == "discard":
        stfs.run("discard", mnt, "w")
    elif way_out == "rm":
        (mnt / ".as/npy/w.npy").unlink()
        model["w"] = Tensor("F32", [COUNT], bytes(4 * COUNT))
    else:
        np.save(mnt / ".as/npy/w.npy", np.ones(COUNT, np.float32))
        model["w"] = Tensor("F32", [COUNT], np.ones(COUNT, np.float32).tobytes())
    mnt.umount()
    assert reference.load(source) == model


def test_discarding_a_tensor_drops_refused_input_to_a_part(stfs, mnt):
    (mnt / ".as/txt/w@0:3.txt").write_text("5\n")
    assert mnt.problems()
    stfs.run("discard", mnt, "w")
    assert mnt.is_unedited()
