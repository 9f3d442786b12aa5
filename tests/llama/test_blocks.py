"""The bytes and the values of ggml's block types, against libggml's."""

import ctypes as c

import gguf
import numpy as np
import pytest

from .llama import PREFIX

Type = gguf.GGMLQuantizationType
ENCODED = ["Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q4_K", "Q5_K", "Q6_K"]
DECODED = [*ENCODED, "Q2_K", "Q3_K", "IQ4_NL", "IQ4_XS", "MXFP4"]


@pytest.fixture(scope="module")
def ggml():
    return c.CDLL(str(PREFIX / "lib/libggml-base.so"))


def write(path, tensors):
    writer = gguf.GGUFWriter(path, "none")
    for name, (array, kind) in tensors.items():
        writer.add_tensor(name, array, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def hard_rows():
    """Rows of every size down to subnormal ones, in shapes that take the searches' rare ways."""
    random = np.random.default_rng(0)

    def normal():
        return random.normal(size=(256, 8, 32))

    def by_group(choices):
        return random.choice(choices, (256, 8, 1))

    shapes = [
        normal(),
        random.standard_t(2, (256, 8, 32)),
        normal() + by_group([-4, 4]),
        np.round(2 * normal()),
        normal() * by_group([0, 1e-4, 1]),
        np.ones(32) * by_group([-1, 0, 1]),
    ]
    sizes = 10.0 ** np.concatenate([np.linspace(-44, -4, 128), np.linspace(-4, 1, 128)])
    rows = (np.stack(shapes) * sizes[:, None, None]).astype("f4").reshape(-1, 256)
    as_bf16 = (rows.view("u4") & 0xFFFF0000).view("f4")
    return np.concatenate([rows, as_bf16, rows[-1:]])


@pytest.mark.parametrize("name", ENCODED)
def test_the_bytes_are_libggmls(stfs, folder, ggml, name):
    rows = hard_rows()
    source = write(folder / "model.gguf", {"w.weight": (rows, None)})
    stfs.run("cast", source, name, "--commit")
    (tensor,) = gguf.GGUFReader(source).tensors
    expected = np.empty_like(tensor.data)
    counts = map(c.c_int64, (0, *rows.shape))
    ggml.ggml_quantize_chunk(Type[name].value, rows.ctypes, expected.ctypes, *counts, None)
    assert tensor.tensor_type == Type[name]
    assert np.flatnonzero((tensor.data != expected).any(axis=1)).tolist() == []


def test_any_bytes_decode_as_in_libggml(stfs, folder, ggml):
    random, tensors = np.random.default_rng(0), {}
    for name in DECODED:
        block, size = gguf.GGML_QUANT_SIZES[Type[name]]
        tensors[name] = random.integers(0, 256, (999, 256 // block * size), "u1"), Type[name]
    mnt = stfs.mount(write(folder / "model.gguf", tensors))
    for name, (data, _) in tensors.items():
        expected = np.empty((999, 256), "f4")
        decode = getattr(ggml, "dequantize_row_" + name.lower().replace("_k", "_K"))
        decode(data.ctypes, expected.ctypes, c.c_int64(expected.size))
        expected[np.isnan(expected)] = np.nan
        assert np.load(mnt / f".as/npy/{name}.npy").tobytes() == expected.tobytes(), name
