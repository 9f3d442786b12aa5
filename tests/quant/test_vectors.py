"""Every scheme, against what its maker's package recorded."""

import math
import random

import pytest

from support import files, quantised, reference
from support.models import Tensor


@pytest.mark.parametrize("scheme", quantised.schemes())
def test_a_group_becomes_its_dense_tensor(stfs, folder, tmp_path, scheme):
    vector = quantised.vector(scheme)
    vector.model["layer.bias"] = bias = Tensor.random("F32", [3])
    stfs.run("convert", vector.write(folder), "dense.safetensors", "-o", vector.option)
    dense = reference.load(tmp_path / "dense.safetensors")
    vector.check(dense[vector.name])
    del dense[vector.name]
    assert (dense.tensors, dense.metadata) == ({"layer.bias": bias}, {})


@pytest.mark.parametrize(
    "scheme",
    [
        "fp8-block-ragged",
        "mxfp4-gpt-oss",
        "nvfp4-comfy",
        "gptq-v2-3-act-order",
        "awq",
        "packed-3-zeros",
        "bnb-nf4-nested",
        "mlx-3",
    ],
)
def test_any_range_has_the_same_bytes(stfs, folder, scheme):
    vector = quantised.vector(scheme)
    path = stfs.mount(vector.write(folder), vector.option, "direct_io") / f"{vector.name}.bin"
    whole = path.read_bytes()
    vector.check(Tensor(vector.dtype, vector.shape, whole))
    generator = random.Random(scheme)
    for _ in range(100):
        offset = generator.randrange(len(whole))
        size = math.ceil(2 ** generator.uniform(0, 11))
        assert files.read_at(path, offset, size) == whole[offset : offset + size]
