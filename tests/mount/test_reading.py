"""What a mount shows, and the ways to read it."""

import json
import mmap
import os
import random

import numpy as np
import pytest
import safetensors.numpy

from support import files, reference
from support.layout import METADATA
from support.models import DTYPE_BITS, KIB, MIB, Model, Tensor, write_raw


def test_each_tensor_is_a_bin_and_a_json(mnt, model, source):
    expected = [f"{name}.{ending}" for name in model.tensors for ending in ("bin", "json")]
    assert files.names(mnt) == sorted([METADATA, *expected])
    assert mnt.read() == reference.load(source)


def test_entry_is_one_line_without_name_or_offsets(mnt):
    assert (mnt / "embed.weight.json").read_text() == '{"dtype": "BF16", "shape": [1000, 8]}\n'
    assert (mnt / "step.json").read_text() == '{"dtype": "I64", "shape": []}\n'


def test_entry_shows_extra_fields(stfs, folder):
    extra = {"quant": {"scale": 0.5, "axes": [0, None]}, "big": 2**63 + 1}
    header = {"a": {"dtype": "U8", "shape": [1], "data_offsets": [0, 1], **extra}}
    mnt = stfs.mount(write_raw(folder / "m.safetensors", header, b"x"))
    text = (mnt / "a.json").read_text()
    assert json.loads(text) == {"dtype": "U8", "shape": [1], **extra}
    assert text.count("\n") == 1


def test_metadata_is_indented_and_in_the_files_order(stfs, folder):
    metadata = {"z": "last?", "a": 'quote " slash \\ line\n tab\t é 🤗', "": "", "m": '{"x": 1}'}
    mnt = stfs.mount(Model({}, metadata).write(folder / "m.safetensors"))
    text = (mnt / METADATA).read_text()
    assert list(json.loads(text).items()) == list(metadata.items())
    assert text.count("\n") == len(metadata) + 2


@pytest.mark.parametrize("header", ["{}", '{"__metadata__":null}', '{"__metadata__":{}}'])
def test_model_with_nothing_in_it(stfs, folder, header):
    mnt = stfs.mount(write_raw(folder / "m.safetensors", header))
    assert files.names(mnt) == [METADATA]
    assert (mnt / METADATA).read_text().strip() == "{}"


def test_every_dtype_is_read_and_written(stfs, folder):
    model = Model({dtype: Tensor.random(dtype, [3, 4]) for dtype in DTYPE_BITS})
    assert len(model.tensors) == 22
    source = model.write(folder / "m.safetensors")
    mnt = stfs.mount(source)
    assert mnt.read() == reference.load(source)

    for dtype in DTYPE_BITS:
        model[f"new.{dtype}"] = Tensor.random(dtype, [4, 5])
        mnt.write(f"new.{dtype}", model[f"new.{dtype}"])
    mnt.umount()
    assert reference.load(source) == model


def test_scalars_and_empty_tensors(stfs, folder):
    shapes = {"empty": [0], "scalar": [], "flat": [3, 0, 2], "one": [1, 1], "wide": [2**40, 0]}
    model = Model({name: Tensor.random("F32", shape) for name, shape in shapes.items()})
    source = model.write(folder / "m.safetensors")
    mnt = stfs.mount(source)
    assert mnt.read() == reference.load(source)
    assert (mnt / "flat.bin").stat().st_size == 0

    for name in shapes:
        model[f"{name}2"] = model[name]
        mnt.write(f"{name}2", model[name])
    mnt.umount()
    assert reference.load(source) == model


def test_header_order_need_not_be_data_order(stfs, folder, model):
    header = dict(reversed(model.header().items()))
    source = write_raw(folder / "m.safetensors", header, model.data(), pad=False)
    assert stfs.mount(source).read() == reference.load(source) == model


def test_file_from_the_reference_writer(stfs, folder):
    arrays = {
        "complex": np.arange(6).reshape(2, 3).astype(np.complex64) * 1j,
        "half": np.linspace(-1, 1, 7, dtype=np.float16),
        "mask": np.array([True, False, True]),
    }
    safetensors.numpy.save_file(arrays, folder / "m.safetensors")
    mnt = stfs.mount(folder / "m.safetensors")
    for name, array in arrays.items():
        assert np.fromfile(mnt / f"{name}.bin", array.dtype).tolist() == array.ravel().tolist()


@pytest.mark.parametrize("size", [10 * KIB + 1, 20 * MIB + 3], ids=["small", "large"])
class TestWaysToRead:
    """The tensor is unaligned and has neighbours, whose bytes must never show."""

    @pytest.fixture
    def model(self, size):
        neighbour = Tensor.of_bytes(b"\xff" * 5)
        return Model({"before": neighbour, "w": Tensor.random("U8", [size]), "after": neighbour})

    def test_pread(self, mnt, model, size):
        generator = random.Random(size)
        ranges = [(0, size + 9), (size - 1, 2), (size, 1), (size + MIB, 1)]
        ranges += [(generator.randrange(size), 1 << bits) for bits in range(22)]
        with open(mnt / "w.bin", "rb") as file:
            for offset, length in ranges:
                expected = model["w"].data[offset : offset + length]
                assert os.pread(file.fileno(), length, offset) == expected, (offset, length)

    def test_mappings(self, mnt, model):
        with open(mnt / "w.bin", "rb") as file:
            for flags in (mmap.MAP_SHARED, mmap.MAP_PRIVATE):
                with mmap.mmap(file.fileno(), 0, flags, mmap.PROT_READ) as mapping:
                    assert mapping[:] == model["w"].data
        assert np.memmap(mnt / "w.bin", np.uint8, "r").tobytes() == model["w"].data

    def test_copying_out(self, stfs, mnt, model, tmp_path):
        stfs.sh('cp "$1" by-cp; cat "$1" | cat >by-pipe', mnt / "w.bin")
        assert (tmp_path / "by-cp").read_bytes() == model["w"].data
        assert (tmp_path / "by-pipe").read_bytes() == model["w"].data


def test_long_listing_has_every_entry_once(stfs, folder):
    model = Model({f"layers.{i}.w": Tensor.of_bytes(bytes(i % 7)) for i in range(5000)})
    mnt = stfs.mount(model.write(folder / "m.safetensors"))
    entries = list(os.scandir(mnt))
    assert len(entries) == len({entry.inode() for entry in entries}) == 10_001
    sizes = {e.name[:-4]: e.stat().st_size for e in entries if e.name.endswith(".bin")}
    assert sizes == {name: len(tensor.data) for name, tensor in model.tensors.items()}


def test_files_have_the_sources_times_and_the_users_ownership(stfs, source):
    os.utime(source, ns=(10**18, 10**18 + 5))
    mnt = stfs.mount(source)
    for name in (".", "step.bin", "step.json", METADATA):
        status = (mnt / name).stat()
        assert status.st_mtime_ns == 10**18 + 5
        assert (status.st_uid, status.st_gid) == (os.getuid(), os.getgid())


def test_missing_name_is_enoent(mnt):
    for name in ("absent.bin", "step", "STEP.bin"):
        with pytest.raises(FileNotFoundError):
            (mnt / name).stat()
