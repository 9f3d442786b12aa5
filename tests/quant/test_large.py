"""Weights of many tiles, against the formulas in NumPy."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support import files
from support.models import Model, Tensor
from support.processes import bytes_read_by

AWQ_ORDER = [0, 4, 1, 5, 2, 6, 3, 7]


def tensor(dtype, array):
    return Tensor(dtype, list(array.shape), array.tobytes())


def nibbles(words):
    """Of the last axis, along a new one."""
    return (words[..., None] >> np.arange(0, 32, 4, dtype=np.uint32) & 15).astype(np.int8)


def quantise(method, outputs, inputs, random):
    """Random stored tensors, and the dense matrix that they stand for."""
    shape = (inputs, outputs // 8) if method == "awq" else (inputs // 8, outputs)
    codes = random.integers(0, 1 << 32, shape, np.uint32)
    zeros = random.integers(0, 1 << 32, (inputs // 128, outputs // 8), np.uint32)
    scales = random.normal(size=(inputs // 128, outputs)).astype(np.float16)
    stored = {"qweight": tensor("I32", codes), "qzeros": tensor("I32", zeros)}
    stored["scales"] = tensor("F16", scales)

    if method == "awq":
        codes, zeros = nibbles(codes)[..., AWQ_ORDER], nibbles(zeros)[..., AWQ_ORDER]
    else:
        codes, zeros = nibbles(codes).swapaxes(1, 2), nibbles(zeros)
    centred = codes.reshape(-1, 128, outputs) - zeros.reshape(-1, 1, outputs)
    return stored, (centred * scales[:, None].astype(np.float32)).reshape(inputs, outputs).T


def write_quantised(folder, method, stored):
    settings = {"quant_method": method, "bits": 4, "group_size": 128}
    settings["format"] = "gemm" if method == "awq" else "gptq_v2"
    (folder / "config.json").write_text(json.dumps({"quantization_config": settings}))
    return Model(stored).write(folder / "model.safetensors")


@pytest.mark.parallel
@pytest.mark.parametrize(
    ("method", "outputs", "inputs"),
    [("gptq", 2088, 8320), ("awq", 2088, 8320), ("gptq", 8, 600_064)],
)
def test_transposed_codes_in_any_order(stfs, folder, method, outputs, inputs):
    random = np.random.default_rng(0)
    stored, matrix = quantise(method, outputs, inputs, random)
    write_quantised(folder, method, stored)
    dense = matrix.tobytes()
    path = stfs.mount(folder, "dequantize=F32") / "weight.bin"
    size = 1_000_003

    def agrees(offset):
        return files.read_at(path, offset, size) == dense[offset : offset + size]

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(agrees, random.permutation(range(0, len(dense), size)).tolist()))


@pytest.mark.parametrize("method", ["gptq", "awq"])
def test_a_join_of_many_matrices_reads_each_once(stfs, folder, tmp_path, method):
    random = np.random.default_rng(0)
    parts = [quantise(method, 512, 256, random) for _ in range(20)]
    stored = {f"e{i}.{key}": each[key] for i, (each, _) in enumerate(parts) for key in each}
    source = write_quantised(folder, method, stored)
    mnt = stfs.mount(folder, f"dequantize=F32,output={tmp_path / 'out'}")
    stfs.run("set", mnt, "all", *(f"e{i}.weight" for i in range(len(parts))), "--axis", "1")

    before = bytes_read_by(mnt.daemon)
    assert (mnt / "all.bin").read_bytes() == np.hstack([matrix for _, matrix in parts]).tobytes()
    assert bytes_read_by(mnt.daemon) - before < 3 * source.stat().st_size
