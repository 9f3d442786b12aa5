"""However a matrix is rebuilt from itself, reading it stays right and takes few passes."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from slices.judge import select
from support import files, reference
from support.models import MIB, Model, Tensor
from support.processes import bytes_read_by


def shuffled(generator, length):
    return "+".join(map(str, generator.sample(range(length), length)))


def rearrange(stfs, mnt, values, generator):
    rows, columns = values.shape
    selector = generator.choice(
        [
            *["T", "T", "::-1", ":,::-1", "::2+1::2", ":,1::2+::2", ":7+8:@T"],
            shuffled(generator, rows),
            f":,{shuffled(generator, columns)}",
        ]
    )
    stfs.run("set", mnt, "w", f"w@{selector}")
    return select(values, selector).copy()


def cast(stfs, mnt, values, generator):
    stfs.run("cast", mnt, "F64")
    stfs.run("cast", mnt, "F32")
    return values


def zero_rows(stfs, mnt, values, generator):
    first = generator.randrange(20)
    values[first::20] = 0
    (mnt / f".as/bin/w@{first}::20.bin").write_bytes(values[first::20].tobytes())
    return values


def edit_in_thirds(stfs, mnt, values, generator):
    for name, columns in zip("qkv", [":50", "50:100", "100:"], strict=True):
        stfs.run("set", mnt, name, f"w@:,{columns}")
        files.write_at(mnt / f"{name}.bin", 0, bytes(4))
    stfs.run("set", mnt, "w", *"qkv", "--axis", "1")
    values[0, [0, 50, 100]] = 0
    return values


def read_counting(mnt):
    before = bytes_read_by(mnt.daemon)
    return (mnt / "w.bin").read_bytes(), bytes_read_by(mnt.daemon) - before


def write_matrix(folder, shape):
    values = np.random.default_rng(0).random(shape, np.float32)
    model = Model({"w": Tensor("F32", list(shape), values.tobytes())})
    return model.write(folder / "model.safetensors"), values


@pytest.mark.parametrize("shape", [(256, 256), (400, 1700)])
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.slow
def test_random_chains(stfs, folder, shape, seed):
    generator = random.Random(seed)
    source, values = write_matrix(folder, shape)
    mnt = stfs.mount(source)
    for _ in range(40):
        edit = generator.choice([*[rearrange] * 4, cast, zero_rows, edit_in_thirds])
        values = edit(stfs, mnt, values, generator)
        shown, work = read_counting(mnt)
        assert shown == values.tobytes()
        assert work < 64 * max(values.nbytes, MIB)
    mnt.crash()
    stfs.run("commit", source)
    assert reference.load(source)["w"].data == values.tobytes()


def test_sorting_the_rows_of_a_transposed_matrix_takes_no_space(stfs, folder):
    source, values = write_matrix(folder, (768, 3072))
    mnt = stfs.mount(source)
    order = shuffled(random.Random(0), 3072)
    for selector in ("T", order):
        assert stfs.run("set", mnt, "w", f"w@{selector}").stderr == ""
    shown, work = read_counting(mnt)
    assert shown == select(values, f"T@{order}").tobytes()
    assert work < 4 * values.nbytes
    assert not list(files.stage_of(source).glob("data-*"))


def test_storing_a_part_is_told_of_and_undone(stfs, folder):
    source, values = write_matrix(folder, (768, 768))
    mnt = stfs.mount(source)
    stfs.run("set", mnt, "w", "w@T")
    values = zero_rows(stfs, mnt, values.T.copy(), random.Random(0))
    assert stfs.run("set", "-n", mnt, "w", "w@::-1@::2+1::2").stderr == ""
    order = shuffled(random.Random(0), 768)
    assert "copied into the stage (2.2 MiB)" in stfs.run("set", mnt, "w", f"w@{order}").stderr
    assert (mnt / "w.bin").read_bytes() == select(values, order).tobytes()
    stfs.run("undo", mnt)
    assert (mnt / "w.bin").read_bytes() == values.tobytes()


@pytest.mark.parallel
def test_readers_of_many_joined_transpositions_share_their_bands(stfs, folder):
    source, values = write_matrix(folder, (1200, 2000))
    mnt = stfs.mount(source)
    selectors = [f"{first}:{first + 100}@T" for first in range(0, 1200, 100)]
    stfs.run("set", mnt, "w", *(f"w@{each}" for each in reversed(selectors)), "--axis", "1")
    expected = np.hstack([select(values, each) for each in reversed(selectors)]).tobytes()
    size, before = 100_003, bytes_read_by(mnt.daemon)

    def agrees(offset):
        return files.read_at(mnt / "w.bin", offset, size) == expected[offset : offset + size]

    offsets = range(0, len(expected), size)
    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(agrees, random.Random(0).sample(offsets, len(offsets))))
    assert bytes_read_by(mnt.daemon) - before < 2 * values.nbytes


def test_a_part_that_all_matches_share_is_stored_once(stfs, folder):
    tensors = {f"{i}.w": Tensor.random("F64", [1, 1024], seed=i) for i in range(5)}
    values = np.random.default_rng(0).random((1024, 1024), np.float32)
    model = Model({**tensors, "x": Tensor("F32", [1024, 1024], values.tobytes())})
    mnt = stfs.mount(model.write(folder / "model.safetensors"))
    stfs.run("set", mnt, "x", "x@T")
    stfs.run("cast", mnt, "F64")
    assert "(8.0 MiB)" in stfs.run("set", mnt, "{}.w", "{}.w", "x@63::-1").stderr
    for name, tensor in tensors.items():
        expected = tensor.data + values.T[63::-1].astype(np.float64).tobytes()
        assert (mnt / f"{name}.bin").read_bytes() == expected
