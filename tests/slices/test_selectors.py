"""Parts of tensors in the views, read and written, with NumPy as the judge."""

import errno
import io
import json
import os
import random
from pathlib import Path

import numpy as np
import pytest

from slices.judge import elements, places, random_selector, select, tensor_of
from support import files, history, reference
from support.models import DTYPE_BITS, GIB, MIB, Model, Tensor, write_sparse

ROUNDS = int(os.environ.get("STFS_SELECTORS", 10))
SHAPES = [[], [12], [0], [6, 8], [4, 3], [1, 4], [3, 0], [3, 5, 4], [2, 3, 2, 4], [2, 1, 2, 3, 2]]


def read_part(mnt, stem):
    spec = json.loads((mnt / f".as/bin/{stem}.json").read_text())
    return Tensor(spec["dtype"], spec["shape"], (mnt / f".as/bin/{stem}.bin").read_bytes())


def write_part(model, name, selector, values):
    whole = elements(model[name]).copy()
    whole.reshape(-1)[places(whole.shape, selector).ravel()] = values.ravel()
    model[name] = tensor_of(model[name].dtype, whole)


def moves_whole_groups(indices):
    groups = indices.reshape(-1, 4)
    return (groups[:, :1] % 4 == 0).all() and (groups == groups[:, :1] + np.arange(4)).all()


@pytest.mark.parametrize("dtype", DTYPE_BITS)
def test_random_selectors_agree_with_numpy(stfs, folder, dtype):
    generator, bits = random.Random(dtype), DTYPE_BITS[dtype]
    shapes = [shape for shape in SHAPES if shape or bits >= 8]
    model = Model({f"t{i}": Tensor.random(dtype, shape) for i, shape in enumerate(shapes)})
    source = model.write(folder / "model.safetensors")
    mnt = stfs.mount(source)
    for name in model.tensors:
        for round_number in range(ROUNDS):
            selector = random_selector(generator, model[name].shape)
            stem, indices = f"{name}@{selector}", places(model[name].shape, selector)
            exists = (mnt / f".as/bin/{stem}.bin").exists()
            if indices.size * bits % 8 or (bits == 6 and not moves_whole_groups(indices)):
                assert not exists, stem
            if indices.size * bits % 8 or (bits == 6 and not exists):
                continue
            expected = tensor_of(dtype, select(elements(model[name]), selector))
            assert read_part(mnt, stem) == expected, stem
            if round_number % 8 == 0:
                values = Tensor.random(dtype, expected.shape, seed=stem)
                (mnt / f".as/bin/{stem}.bin").write_bytes(values.data)
                write_part(model, name, selector, elements(values))
                assert (mnt / f"{name}.bin").read_bytes() == model[name].data, stem
    mnt.umount()
    assert reference.load(source) == model


LARGE = [
    ("U8", [700, 1500]),
    ("BF16", [3, 333, 517]),
    ("F32", [40, 70001]),
    ("F64", [70001, 5]),
    ("F4", [1001, 1030]),
    ("I16", [5000, 9, 7]),
]


@pytest.mark.parametrize(("dtype", "shape"), LARGE)
def test_large_parts_read_the_same_at_any_offset(stfs, folder, dtype, shape):
    generator = random.Random(dtype)
    model = Model({"w": Tensor.random(dtype, shape)})
    mnt = stfs.mount(model.write(folder / "model.safetensors"), "direct_io")
    fixed = ["T", "::-1@T", "...,::-1", "...,1:-1@T", "1:-1,::2"]
    for number, selector in enumerate(fixed + [random_selector(generator, shape) for _ in fixed]):
        values = select(elements(model["w"]), selector)
        if values.size * DTYPE_BITS[dtype] % 8:
            continue
        expected = tensor_of(dtype, values).data
        path = mnt / f".as/bin/w@{selector}.bin"
        with path.open("rb", buffering=0) as file:
            for _ in range(12):
                at, size = generator.randint(0, len(expected)), 1 + generator.randrange(9) ** 6
                assert os.pread(file.fileno(), size, at) == expected[at : at + size], selector
            assert file.readall() == expected, selector
        if number in (1, 4):
            written = Tensor.random(dtype, list(values.shape))
            path.write_bytes(written.data)
            write_part(model, "w", selector, elements(written))
    assert (mnt / "w.bin").read_bytes() == model["w"].data


@pytest.fixture
def grid():
    return np.arange(24, dtype=np.float32).reshape(4, 6)


@pytest.fixture
def model(grid):
    tensors = {"a.w": grid, "a.w@1": grid[:1] * 10, "x@y": grid * 2}
    return Model(
        {name: Tensor("F32", list(one.shape), one.tobytes()) for name, one in tensors.items()},
        {"tie": "a.w"},
    )


def test_a_part_shows_in_every_view_and_in_no_listing(mnt, grid):
    views, part = mnt / ".as", grid[1:3, ::2]
    np.testing.assert_array_equal(np.load(views / "npy/a.w@1:3,::2.npy"), part, strict=True)
    np.testing.assert_array_equal(np.loadtxt(views / "txt/a.w@1:3, ::2.txt"), part)
    assert json.loads((views / "stats/a.w@1:3,::2.json").read_text())["mean"] == part.mean()
    np.save(views / "npy/same.npy", part)
    assert (views / "png/a.w@1:3,::2.png").read_bytes() == (views / "png/same.png").read_bytes()
    stems = ["a.w", "a.w@1", "x@y", "tie", "same"]
    assert set(os.listdir(views / "bin")) == {s + e for s in stems for e in (".bin", ".json")}


def test_the_longest_real_name_wins(mnt, grid):
    np.testing.assert_array_equal(np.load(mnt / ".as/npy/a.w@1.npy"), grid[:1] * 10)
    np.testing.assert_array_equal(np.load(mnt / ".as/npy/a.w@1@0.npy"), grid[0] * 10)
    np.testing.assert_array_equal(np.load(mnt / ".as/npy/x@y@-1.npy"), grid[-1] * 2)
    np.save(mnt / ".as/npy/a.w@ema.npy", grid)
    np.save(mnt / ".as/npy/typo@3.npy", grid)
    status = mnt.status()
    assert status["added"] == ["a.w@ema", "typo@3"]
    assert [warning["path"] for warning in status["warnings"]] == ["typo@3.bin"]


@pytest.mark.parametrize("options", [(), ("tree",)])
def test_each_way_of_writing_sets_only_the_part(stfs, source, model, grid, options):
    mnt = stfs.mount(source, *options)
    stem = "a/w" if options else "a.w"
    np.save(mnt / f".as/npy/{stem}@:,0.npy", -np.ones(4))
    mnt.sh(f"echo 7 8 9 > '.as/txt/{stem}@0,1:4.txt'")
    mnt.sh("sed -i 's/2.30*e+01/5/' .as/txt/tie@3.txt")
    mnt.sh(f"cp '.as/bin/x@y@2,4:.bin' '.as/bin/{stem}@2,4:.bin'")
    mapped = np.load(mnt / f".as/npy/{stem}@T@2.npy", mmap_mode="r+")
    mapped[1] = 99
    mapped.flush()
    del mapped
    grid[:, 0], grid[0, 1:4], grid[3, 5], grid[2, 4:], grid[1, 2] = -1, [7, 8, 9], 5, [32, 34], 99
    assert len(history.log(stfs, mnt)["steps"]) == 5

    mnt.crash()
    stfs.mount(source, *options).umount()
    model["a.w"] = Tensor("F32", [4, 6], grid.tobytes())
    assert reference.load(source) == model


def test_copying_the_two_files_into_the_root_makes_a_tensor(mnt, source, grid):
    mnt.sh("cp .as/bin/a.w@T.bin new.bin; cp .as/bin/a.w@T.json new.json")
    mnt.umount()
    assert reference.load(source)["new"] == Tensor("F32", [6, 4], grid.T.tobytes())


@pytest.mark.parametrize(
    ("selector", "cause"),
    [
        ("4", "index 4 is out of range for axis 0"),
        (":,-7", "index -7 is out of range for axis 1"),
        ("0,0,0", "only 2"),
        ("::0", "cannot be 0"),
        ("0:x", 'has "x"'),
        ("[0:2]", 'has "[0:2]"'),
        ("1.5", 'has ".5"'),
        ("", "ends where"),
        ("0+", "ends where"),
        ("0+...", "joins only"),
        ("...,...", "only once"),
        ("0@T", "swaps two axes"),
        (":,T", "stands alone"),
        ("9" * 30, "too large"),
        (":+:+:+:@" * 28 + "0", "too many ranges"),
    ],
)
def test_a_bad_selector_is_no_file_and_makes_no_tensor(mnt, selector, cause):
    path = mnt / f".as/npy/a.w@{selector}.npy"
    assert not path.exists()
    with pytest.raises(OSError, match=os.strerror(errno.EINVAL)):
        path.write_bytes(b"")
    assert cause in mnt.log
    assert cause in mnt.stfs.run("set", mnt, "new", f"a.w@{selector}", code=2).stderr
    assert not history.log(mnt.stfs, mnt)["steps"]


def npy(values):
    file = io.BytesIO()
    np.save(file, values)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("npy/a.w@:2,:3.npy", npy(np.zeros((3, 2))), "but the part is F32 [2, 3]"),
        ("txt/a.w@:2,:3.txt", b"1 2\n3 4\n5 6\n", "not the rows of the part"),
        ("txt/a.w@:2,:3.txt", b"1 2 3\n", "holds 3 values"),
        ("bin/a.w@:2,:3.bin", bytes(25), "holds 25 bytes"),
        ("bin/new.bin", bytes(4), "cannot add a tensor"),
    ],
    ids=range(5),
)
def test_input_of_another_shape_changes_nothing(mnt, model, name, content, cause):
    (mnt.stfs.root / "input").write_bytes(content)
    mnt.stfs.sh('cp input "$1"', mnt / ".as" / name, code=(0, 1))
    (problem,) = mnt.problems()
    assert cause in problem
    assert (mnt / "a.w.bin").read_bytes() == model["a.w"].data


def test_more_rows_can_be_written_than_expressions_can_nest(stfs, folder):
    values = np.arange(300 * 8, dtype=np.int32).reshape(300, 8)
    source = Model({"w": Tensor.random("I32", [300, 8])}).write(folder / "model.safetensors")
    mnt = stfs.mount(source)
    for number, row in enumerate(values):
        (mnt / f".as/bin/w@{number}.bin").write_bytes(row.tobytes())
    assert (mnt / "w.bin").read_bytes() == values.tobytes()


def test_a_part_of_a_huge_tensor_takes_no_memory_or_space(stfs, folder):
    rows, columns = 1 << 17, 1 << 16
    marks = [("w", rows * columns - 3, b"end")]
    source = write_sparse(folder / "model.safetensors", {"w": ("U8", [rows, columns])}, marks)
    mnt = stfs.mount(source)
    assert (mnt / ".as/bin/w@-1,-3:.bin").read_bytes() == b"end"
    (mnt / ".as/bin/w@-1,:2.bin").write_bytes(b"ab")
    stfs.run("set", mnt, "turned", "w@-999:@T")
    mnt.sh("cp w.bin copy.bin; cp w.json copy.json")
    assert mnt.sh("tail -c 1 turned.bin; tail -c 3 copy.bin; head -c 2 .as/bin/copy@-1.bin") == (
        "dendab"
    )
    assert (mnt / "copy.bin").stat().st_size == 8 * GIB
    assert sum(file.stat().st_blocks * 512 for file in Path(files.stage_of(source)).iterdir()) < MIB
    mnt.umount("--discard")
