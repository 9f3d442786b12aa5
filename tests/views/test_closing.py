"""What `close` promises when several processes close one written view."""

import io
import os
import random
import threading
import time

import numpy as np
import pytest

from support.models import Model, Tensor

COUNT = 3000


@pytest.fixture
def model():
    return Model({"w": Tensor.random("F32", [COUNT])})


@pytest.mark.parallel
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
