"""Tensors of ggml's block types in views, slices, `cast`, `check` and `diff`."""

import io
import json

import numpy as np
import pytest

from support.gguf_files import Gguf
from support.models import Tensor

BLOCK = np.dtype([("scale", "<f2"), ("codes", "i1", 32)])


def decode(blocks):
    return (blocks["scale"][..., None].astype("f4") * blocks["codes"]).reshape(len(blocks), -1)


def encode(values):
    groups = np.asarray(values, "f4").reshape(len(values), -1, 32)
    blocks = np.zeros(groups.shape[:2], BLOCK)
    blocks["scale"] = scales = np.abs(groups).max(-1) / np.float32(127)
    scaled = (groups * (1 / scales[..., None])).astype("f8")
    blocks["codes"] = np.trunc(scaled + np.copysign(0.5, scaled))
    return blocks


def write_gguf(path, tensors):
    tensors = {
        name: Tensor(dtype, list(shape), data) for name, (dtype, shape, data) in tensors.items()
    }
    return Gguf({"general.file_type": ("u32", 0)}, tensors).write(path)


@pytest.fixture
def blocks():
    """No code is 127, so encoding any of these again would change its bytes."""
    random = np.random.default_rng(0)
    made = np.zeros((70, 12), BLOCK)
    made["scale"] = random.uniform(0.001, 0.01, made.shape)
    made["codes"] = random.integers(-100, 100, (*made.shape, 32))
    return made


@pytest.fixture
def source(folder, blocks):
    tensors = {
        "w.weight": ("Q8_0", (70, 384), blocks.tobytes()),
        "norm.weight": ("F32", (32,), np.ones(32, "f4").tobytes()),
        "odd.weight": ("F32", (2, 3), np.ones(6, "f4").tobytes()),
        "table.weight": ("IQ4_NL", (1, 32), b"\0\x3c" + bytes(range(16))),
        "opaque.weight": ("IQ2_XXS", (2, 256), bytes(range(132))),
    }
    return write_gguf(folder / "model.gguf", tensors)


def stored(mnt, name="w.weight"):
    rows = json.loads((mnt / f"{name}.json").read_text())["shape"][0]
    return np.frombuffer((mnt / f"{name}.bin").read_bytes(), BLOCK).reshape(rows, -1)


def save(path, values):
    file = io.BytesIO()
    np.save(file, values)
    path.write_bytes(file.getvalue())


def dtypes(stfs, target):
    listed = json.loads(stfs.run("ls", "--json", target).stdout)["tensors"]
    return {tensor["name"].removesuffix(".weight"): tensor["dtype"] for tensor in listed}


def test_views_show_the_decoded_values(mnt, blocks):
    values = decode(blocks)
    assert np.array_equal(np.load(mnt / ".as/npy/w.weight.npy"), values)
    assert np.array_equal(
        np.load(mnt / ".as/npy/w.weight@3:9,30:70:3@T.npy"), values[3:9, 30:70:3].T
    )
    assert np.array_equal(np.loadtxt(mnt / ".as/txt/w.weight@:2.txt", "f4"), values[:2])
    stats = json.loads((mnt / ".as/stats/w.weight.json").read_text())
    assert (stats["count"], stats["max"]) == (values.size, values.max())
    assert (mnt / ".as/png/w.weight.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(OSError, match="not supported"):
        np.load(mnt / ".as/npy/opaque.weight.npy")


def test_a_write_changes_only_the_blocks_whose_values_differ(stfs, source, mnt, blocks):
    values, expected = decode(blocks), blocks.copy()
    values[5, 40] = 3
    save(mnt / ".as/npy/w.weight.npy", values)
    expected[5, 1] = encode(values[5:6])[0, 1]
    assert stored(mnt).tobytes() == expected.tobytes()

    values = decode(expected)
    values[60::-30, 63:65] = 2
    (mnt / ".as/txt/w.weight@60::-30,63:65.txt").write_text("2 2\n2 2\n2 2\n")
    expected[::30, 1:3] = encode(values)[::30, 1:3]
    mnt.crash()
    mnt = stfs.mount(source)
    assert stored(mnt).tobytes() == expected.tobytes()
    mnt.umount()
    assert expected.tobytes() in source.read_bytes()


def test_another_shape_is_encoded_whole(mnt):
    values = np.random.default_rng(1).normal(size=(3, 64))
    save(mnt / ".as/npy/w.weight.npy", values)
    assert stored(mnt).tobytes() == encode(values).tobytes()


@pytest.mark.parametrize(
    ("name", "values", "words"),
    [
        ("w.weight@0", np.full(384, np.nan), "Q8_0 cannot hold NaN"),
        ("w.weight@0", np.full(384, 1e7), "Q8_0 cannot hold 1e+07"),
        ("w.weight", np.ones((2, 33)), "no multiple of its block"),
        ("table.weight", np.ones((1, 32)), "cannot encode IQ4_NL"),
    ],
)
def test_what_cannot_be_encoded_is_refused(mnt, blocks, name, values, words):
    with pytest.raises(OSError, match="Invalid argument"):
        save(mnt / f".as/npy/{name}.npy", values)
    assert words in str(mnt.problems())
    assert stored(mnt).tobytes() == blocks.tobytes()


def test_values_that_vanish_hold_the_commit(mnt):
    save(mnt / ".as/npy/w.weight.npy", np.full((70, 384), 1e-9))
    assert [warning["kind"] for warning in mnt.status()["warnings"]] == ["values"]


def test_blocks_are_moved_whole(stfs, mnt, blocks):
    stfs.run("set", mnt, "a", "w.weight@::-2,32:96", "w.weight@:35,320:", "--axis", "1")
    assert stored(mnt, "a").tobytes() == np.hstack([blocks[::-2, 1:3], blocks[:35, 10:]]).tobytes()
    stfs.run("set", mnt, "b", "opaque.weight@1+0")
    assert (mnt / "b.bin").read_bytes() == bytes([*range(66, 132), *range(66)])
    (mnt / ".as/bin/w.weight@1:3,64:96.bin").write_bytes(blocks[:2, 0].tobytes())
    blocks[1:3, 2] = blocks[:2, 0]
    assert stored(mnt).tobytes() == blocks.tobytes()
    for selector in [":,16:48", ":32@T", ":,::-1", ":32,0", ":,:33"]:
        assert "block" in stfs.run("set", mnt, "c", f"w.weight@{selector}", code=2).stderr


def test_cast_decodes_and_encodes_but_keeps_what_must_be_f32(stfs, mnt, blocks):
    assert "cannot decode IQ2_XXS" in stfs.run("cast", mnt, "f16", code=5).stderr
    stfs.run("cast", mnt, "f16", "--except", "opaque*")
    halves = decode(blocks).astype("f2")
    assert (mnt / "w.weight.bin").read_bytes() == halves.tobytes()
    stfs.run("cast", mnt, "q8_0", "--except", "opaque*")
    assert stored(mnt).tobytes() == encode(halves).tobytes()
    expected = {"w": "Q8_0", "norm": "F32", "odd": "F16", "table": "Q8_0", "opaque": "IQ2_XXS"}
    assert dtypes(stfs, mnt) == expected
    assert json.loads((mnt / "__metadata__.json").read_text()) == {"general.file_type": 7}
    assert "cannot hold F8_E4M3" in stfs.run("cast", mnt, "F8_E4M3", code=2).stderr


@pytest.mark.parametrize(("value", "words"), [(np.inf, "too large"), (1e-9, "too small")])
def test_cast_refuses_what_blocks_cannot_hold(stfs, folder, value, words):
    tensors = {"w.weight": ("F32", (2, 32), np.full(64, value, "f4").tobytes())}
    source = write_gguf(folder / "odd.gguf", tensors)
    assert words in stfs.run("cast", source, "Q4_0", code=5).stderr


def test_check_and_diff_see_the_values(stfs, folder, blocks):
    def write(name, kind, data):
        return write_gguf(folder / name, {"w": (kind, (70, 384), data.tobytes())})

    before, dense = write("a.gguf", "Q8_0", blocks), write("b.gguf", "F32", decode(blocks) * 1.5)
    (found,) = json.loads(stfs.run("diff", "--json", before, dense, code=1).stdout)["changed"]
    assert found["relative_l2"] == pytest.approx(0.5)
    stfs.run("check", "--values", before)
    blocks["scale"][7, 7] = np.nan
    report = stfs.run("check", "--values", "--json", write("c.gguf", "Q8_0", blocks), code=1)
    assert json.loads(report.stdout)["nonfinite"] == [{"name": "w", "nan": 32, "inf": 0}]


def test_a_safetensors_model_takes_no_blocks(stfs, folder, model):
    mnt = stfs.mount(model.write(folder / "model.safetensors"))
    assert "only a GGUF file" in stfs.run("cast", mnt, "Q8_0", code=2).stderr
    (mnt / "q.bin").write_bytes(bytes(34))
    (mnt / "q.json").write_text('{"dtype": "Q8_0", "shape": [32]}')
    assert "Q8_0" in str(mnt.problems())
