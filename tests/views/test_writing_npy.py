"""Setting and adding tensors with .npy files."""

import io
import struct

import numpy as np
import pytest
from views import arrays
from views.arrays import npy_bytes, tensor, view

from support import reference
from support.models import Model, Tensor

GRID = np.arange(6.0).reshape(2, 3)


@pytest.fixture
def model():
    return Model({dtype: tensor(dtype, np.ones([2, 2])) for dtype in arrays.TYPES})


def with_header(text, data=b""):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(text)) + text.encode() + data


def refusal(mnt, name, content):
    """The one problem that writing `content` leaves."""
    with pytest.raises(OSError, match="Invalid argument"):
        view(mnt, "npy", name).write_bytes(content)
    (problem,) = mnt.problems()
    assert f"{name}.npy" in problem
    return problem


def test_an_existing_tensor_keeps_its_dtype_and_takes_the_shape(mnt, model, source):
    for dtype in arrays.TYPES:
        values = GRID % 2 if dtype == "BOOL" else 2 ** (GRID % 3)
        np.save(view(mnt, "npy", dtype), values)
        model[dtype] = tensor(dtype, values)
    assert mnt.read() == model
    assert np.load(view(mnt, "npy", "BF16")).dtype == np.float32
    mnt.umount()
    assert reference.load(source) == model


def test_a_new_tensor_takes_the_dtype_in_either_byte_order(mnt, model, source):
    for dtype, kind in arrays.NATIVE.items():
        for name, order in {"little": "<", "big": ">"}.items():
            stored = model[f"{name}.{dtype}"] = Tensor.random(dtype, [3, 5])
            values = arrays.array(stored)
            if order == ">":
                values = values.byteswap().view(np.dtype(kind).newbyteorder(order))
            np.save(view(mnt, "npy", f"{name}.{dtype}"), values)
    mnt.umount()
    assert reference.load(source) == model


def test_scalars_empty_arrays_and_every_version(mnt, model):
    for version in [1, 2, 3]:
        for name, values in {"scalar": 2.5, "empty": np.ones([0, 4]), "grid": GRID}.items():
            view(mnt, "npy", f"{name}{version}").write_bytes(npy_bytes(values, (version, 0)))
            model[f"{name}{version}"] = tensor("F64", values)
    assert mnt.read() == model


def test_headers_of_other_writers(mnt):
    for text in [
        "{'descr': '<f8', 'fortran_order': False, 'shape': (2L, 3L), }\n",
        '{"shape":(2,3,),"fortran_order":False,"descr":"=f8"}',
    ]:
        mnt.sh("stfs discard .")
        view(mnt, "npy", "F32").write_bytes(with_header(text, GRID.tobytes()))
        assert mnt.read()["F32"] == tensor("F32", GRID)


@pytest.mark.parametrize("dtype", ["F32", "F4"])
def test_fortran_order(mnt, dtype):
    for shape in [[2, 3], [530, 1030], [2, 3, 600, 5], [4, *[3] * 7], [2000, 2], [2, 1, 1001]]:
        values = np.random.default_rng(0).standard_normal(shape, np.float32)
        np.save(view(mnt, "npy", dtype), np.asfortranarray(values.astype(">f8")))
        assert mnt.read()[dtype] == tensor(dtype, values), shape


def test_values_are_rounded_once(mnt):
    # Each lies just past a tie, and would land on it in a float32 or a float64 on the way.
    for dtype, value, rounded in [
        ("BF16", np.float64(1 + 2**-8 + 2**-40), 1 + 2**-7),
        ("F16", np.float64(1 + 2**-11 + 2**-40), 1 + 2**-10),
        ("F32", np.int64(2**60 + 2**36 + 1), 2.0**60 + 2**37),
        ("BF16", np.uint64(2**63 + 2**55 + 1), 2.0**63 + 2**56),
        ("F64", np.int64(-(2**53) - 1), -(2.0**53)),
        ("C64", np.complex128(0.1 + 0.2j), 0.1 + 0.2j),
    ]:
        np.save(view(mnt, "npy", dtype), value)
        assert mnt.read()[dtype] == tensor(dtype, rounded)


def test_integers_stay_exact_up_to_their_limits(mnt):
    for dtype, values in [
        ("I64", np.array([2**63 - 1, 2**53 + 1], np.uint64)),
        ("I64", np.array([-(2.0**63), -0.0])),
        ("U64", np.array([2.0**64 - 2048])),
        ("I8", np.array([-128, 127])),
        ("U8", np.array([True, False])),
        ("I16", np.array([3 + 0j])),
    ]:
        np.save(view(mnt, "npy", dtype), values)
        assert mnt.read()[dtype] == tensor(dtype, values.real)


def test_values_that_do_not_fit_are_refused(mnt, model):
    for dtype, value in [
        ("I8", 128),
        ("I8", -129),
        ("U64", -1),
        ("I64", np.uint64(2**63)),
        ("I64", 2.0**63),
        ("U64", 2.0**64),
        ("I32", 0.5),
        ("I32", np.nan),
        ("BOOL", 2),
        ("F32", 1j),
        ("F4", np.nan),
    ]:
        problem = refusal(mnt, dtype, npy_bytes(np.array([0, value], np.asarray(value).dtype)))
        assert "index 1" in problem
        assert f"does not fit the tensor's {dtype}" in problem
        assert mnt.read() == model
        mnt.sh("stfs discard .")


def test_what_is_no_array_of_numbers_is_refused(mnt, model):
    archive = io.BytesIO()
    np.savez(archive, GRID)
    header = "{'descr': '<f4', 'fortran_order': False, 'shape': %s}"
    for content, cause in [
        (npy_bytes(np.array([{}, 1], object)), "object array"),
        (npy_bytes(np.zeros(2, [("a", "f4")])), "structured"),
        (npy_bytes(np.array(["a"])), "<U1"),
        (npy_bytes(arrays.cast(GRID, "BF16")), "astype"),
        (npy_bytes(GRID.astype(complex)), "complex128"),
        (archive.getvalue(), "savez"),
        (b"1 2 3\n", "not a .npy"),
        (npy_bytes(GRID) * 2, "takes 48"),
        (npy_bytes(GRID).replace(b"\1\0", b"\4\0", 1), "version is 4.0"),
        (with_header(header % "(-1,)"), "malformed"),
        (with_header(header % f"({2**64},)"), "malformed"),
        (with_header(header % f"({2**40}, {2**40})"), "overflows"),
        (with_header(header % ((1,) * 65,)), "dimensions"),
        (with_header("{'descr': '<f4', 'shape': ()}", bytes(4)), "malformed"),
    ]:
        assert cause in refusal(mnt, "new", content)
        assert mnt.read() == model
        mnt.sh("stfs discard .")


def test_a_file_that_arrives_in_pieces_is_pending_until_whole(mnt, model):
    content, path = npy_bytes(GRID), view(mnt, "npy", "F32")
    path.write_bytes(content[:3])
    for start, end in [(3, 11), (11, 70), (70, 128), (128, 175), (175, 176)]:
        assert len(mnt.problems()) == 1
        assert mnt.read() == model
        with path.open("ab") as file:
            file.write(content[start:end])
    assert mnt.problems() == []
    assert mnt.read()["F32"] == tensor("F32", GRID)


def test_editing_through_a_mapping(mnt):
    mapped = np.load(view(mnt, "npy", "BF16"), mmap_mode="r+")
    mapped[1] = [2, 3]
    mapped.flush()
    del mapped
    mnt.commit()
    assert mnt.read()["BF16"] == tensor("BF16", [[1, 1], [2, 3]])


def test_copying_between_views_and_mounts(stfs, mnt, model, folder):
    donor = Model({"a.b": tensor("F16", GRID)}).write(folder / "donor.safetensors")
    other = stfs.mount(donor, "tree")
    mnt.sh(f"cp {view(other, 'npy', 'a/b')} .as/npy/new.npy; cp .as/npy/new.npy .as/npy/BF16.npy")
    model["new"], model["BF16"] = tensor("F16", GRID), tensor("BF16", GRID)
    assert mnt.read() == model
    mnt.sh(f"cp .as/npy/I8.npy {view(other, 'npy', 'a/c')}")
    assert other.read()["a.c"] == model["I8"]
