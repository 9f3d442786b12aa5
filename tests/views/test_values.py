"""What the npy and txt views show, and that writing it back changes nothing."""

import numpy as np
import pytest
from views import arrays
from views.arrays import assert_same_bits, view

from support import files
from support.models import GIB, MIB, Model, Tensor, write_sparse

SHAPES = {"scalar": [], "empty": [0, 3], "hollow": [3, 0], "row": [5], "cube": [2, 3, 4]}


@pytest.fixture
def model():
    return Model(
        {dtype: arrays.patterns(dtype) for dtype in arrays.TYPES}
        | {name: arrays.normal("BF16", shape) for name, shape in SHAPES.items()}
    )


def test_npy_decodes_every_bit_pattern_as_ml_dtypes_does(mnt, model):
    for name, tensor in model.tensors.items():
        assert_same_bits(np.load(view(mnt, "npy", name)), arrays.shown(tensor))


def test_npy_is_what_numpy_would_save_and_can_be_mapped(mnt, model):
    for name in [*arrays.NATIVE, *SHAPES]:
        assert view(mnt, "npy", name).read_bytes() == arrays.npy_bytes(arrays.shown(model[name]))
    mapped = np.load(view(mnt, "npy", "BF16"), mmap_mode="r")
    assert_same_bits(np.array(mapped[5000:]), arrays.shown(model["BF16"])[5000:])


def test_text_has_enough_digits_for_another_reader(mnt, model):
    for dtype in set(arrays.TYPES) - {"BOOL"}:
        exact = dtype[0] in "IUC"
        values = np.loadtxt(view(mnt, "txt", dtype), arrays.TYPES[dtype] if exact else float)
        if dtype == "F8_E8M0":
            values = 2 ** np.round(np.log2(values))
        assert_same_bits(arrays.cast(values, dtype), arrays.array(model[dtype]))


def test_text_is_rounded_as_printf_rounds(mnt, model):
    for dtype, digits in {"F32": 9, "F16": 5, "BF16": 4, "F8_E4M3": 3, "F8_E5M2": 2}.items():
        words = view(mnt, "txt", dtype).read_text().replace("-nan", "nan").split()
        assert words == [f"{x:.{digits - 1}e}" for x in arrays.precise(model[dtype]).flat]


def test_text_has_a_line_per_row_in_aligned_columns(mnt, model):
    for name, tensor in model.tensors.items():
        text = view(mnt, "txt", name).read_text()
        count, row = np.prod(tensor.shape, dtype=int), (tensor.shape or [1])[-1]
        if count == 0:
            assert text == ""
            continue
        assert [len(line.split()) for line in text.splitlines()] == [row] * (count // row)
        cell = len(text) // count
        assert text[cell - 1 :: cell].isspace()
        assert " " not in text[cell - 2 :: cell]


@pytest.mark.parametrize("kind", ["npy", "txt"])
def test_any_offset_reads_the_same(stfs, source, kind):
    whole, pieces = stfs.mount(source, "ro"), stfs.mount(source, "ro")
    for name in ["BF16", "C64", "F64", "I32", "F4"]:
        content = view(whole, kind, name).read_bytes()
        for offset in range(len(content) - 1, 0, -(len(content) // 7)):
            piece = files.read_at(view(pieces, kind, name), offset, 5000)
            assert piece == content[offset : offset + 5000]


@pytest.mark.parametrize("kind", ["npy", "txt"])
def test_writing_a_view_back_changes_no_bit(mnt, model, kind):
    contents = {name: view(mnt, kind, name).read_bytes() for name in model.tensors}
    for name, content in contents.items():
        (mnt / f"{name}.bin").write_bytes(bytes(len(model[name].data)))
        view(mnt, kind, name).write_bytes(content)
    assert mnt.problems() == []
    for name, tensor in mnt.read().tensors.items():
        assert_same_bits(arrays.array(tensor), arrays.array(model[name]))


def test_the_end_of_a_huge_tensor_costs_no_more_than_the_start(stfs, folder):
    last = arrays.tensor("BF16", [1, -2, 0.5, 3]).data
    layout = {"w": ("BF16", [8 * GIB, 4])}
    source = write_sparse(folder / "huge.safetensors", layout, [("w", 64 * GIB - 8, last)])
    mnt = stfs.mount(source, "ro")
    memory_before = mnt.daemon.peak_memory()
    assert mnt.sh("head -1 .as/txt/w.txt").split() == ["0.000e+00"] * 4
    assert mnt.sh("tail -1 .as/txt/w.txt") == " 1.000e+00 -2.000e+00  5.000e-01  3.000e+00\n"
    assert np.load(view(mnt, "npy", "w"), mmap_mode="r")[-1].tolist() == [1, -2, 0.5, 3]
    assert mnt.daemon.peak_memory() - memory_before < 64 * MIB


def test_booleans_show_as_digits_and_odd_bytes_in_hexadecimal(stfs, folder):
    source = Model({"b": Tensor("BOOL", [3], b"\0\1\xfe")}).write(folder / "b.safetensors")
    assert view(stfs.mount(source), "txt", "b").read_text() == "   0    1 0xfe\n"
