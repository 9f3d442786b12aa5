"""GGUF files and split sets as sources: opening, editing and saving them."""

import json
import os
import random
import struct

import pytest

from support import gguf_files
from support.gguf_files import Gguf, edit_keys, noise, read
from support.models import Tensor


@pytest.fixture
def model():
    return gguf_files.sample()


@pytest.fixture
def source(folder, model):
    return model.write(folder / "m.gguf")


@pytest.mark.parametrize(("version", "alignment"), [(2, 32), (3, 8), (3, 4096)])
def test_edits_leave_all_else_as_it_was(stfs, folder, model, version, alignment):
    model.version = version
    model.keys["general.alignment"] = ("u32", alignment)
    source = model.write(folder / "m.gguf")
    mnt = stfs.mount(source)
    assert mnt.read().tensors == model.tensors
    assert (mnt / ".as/model/m.gguf").read_bytes() == source.read_bytes()

    edit_keys(mnt, {"general.name": "other"}, remove=["one.u8"])
    mnt.sh("rm w.k.*; printf abcd | dd of=norm.bin conv=notrunc status=none")
    mnt.write("added", noise("Q4_0", [1, 32]))
    stfs.run("rename", mnt, "^w.q8", "w.moved")
    mnt.crash()
    mnt = stfs.mount(source)
    live = (mnt / ".as/model/m.gguf").read_bytes()
    mnt.umount()

    model.keys["general.name"] = ("string", "other")
    del model.keys["one.u8"], model.tensors["w.k"]
    model.tensors["norm"] = model.tensors["norm"].patched(0, b"abcd")
    model.tensors["w.moved"] = model.tensors.pop("w.q8")
    model.tensors["added"] = noise("Q4_0", [1, 32])
    saved = read(source)
    assert saved == model
    assert list(saved.keys) == list(model.keys)
    assert list(saved.tensors) == ["w.moved", "norm", "w.iq", "half", "added"]
    assert not saved.room
    assert source.read_bytes() == live
    assert os.listdir(folder) == ["m.gguf"]


def test_keys_show_as_json_that_any_tool_can_rewrite(mnt):
    def refuse(word):
        raise AssertionError(f"{word} is no JSON")

    shown = json.loads((mnt / "__metadata__.json").read_bytes(), parse_constant=refuse)
    assert shown["many.i64"] == [-(2**63), 2**63 - 1]
    assert shown["one.f32"] == 1e-5
    assert shown["many.f32"][5:] == ["Infinity", "-Infinity", "NaN", {"hex": "0100c0ff"}]
    assert shown["many.string"][:3] == ["", "a\0b", {"hex": "fffe"}]
    assert not os.path.lexists(mnt / "one.tensor.bin")
    edit_keys(mnt)
    assert mnt.is_unedited()


def test_any_bits_survive_python_s_json(stfs, folder):
    generator = random.Random(0)
    sizes = {"f32": 4, "f64": 8, "i16": 2, "bool": 1, "string": 3}
    keys = {kind: (kind, [generator.randbytes(sizes[kind]) for _ in range(3000)]) for kind in sizes}
    source = Gguf(keys).write(folder / "m.gguf")
    mnt = stfs.mount(source)
    shown = json.loads((mnt / "__metadata__.json").read_bytes())
    edit_keys(mnt, {kind: values[::-1] for kind, values in shown.items()})
    mnt.umount()
    assert read(source) == Gguf({kind: (kind, keys[kind][1][::-1]) for kind in keys})


FITTING = [
    ("one.u8", 7.0, ("u8", 7)),
    ("one.i64", -1, ("i64", -1)),
    ("one.f32", 2, ("f32", 2.0)),
    ("one.f64", float("-inf"), ("f64", float("-inf"))),
    ("one.latin", "x\0", ("string", "x\0")),
    ("many.u16", [], ("u16", [])),
    ("none.u8", [1, 255], ("u8", [1, 255])),
    ("one.u16", {"type": "f64", "value": [1]}, ("f64", [1.0])),
    ("new.count", 3, ("u32", 3)),
    ("new.negative", -3, ("i32", -3)),
    ("new.large", 2**40, ("u64", 2**40)),
    ("new.reals", [1, 2.5], ("f32", [1.0, 2.5])),
    ("new.ids", [1, 2], ("i32", [1, 2])),
    ("new.flag", False, ("bool", False)),
    ("test.rope.freq_base", 10000, ("f32", 10000.0)),
    ("general.sampling.top_k", 40, ("i32", 40)),
]


def test_a_key_keeps_its_type_and_a_new_one_gets_the_usual(stfs, folder, mnt, model, source):
    other = model.write(folder / "other.gguf")
    edit_keys(mnt, {key: value for key, value, _ in FITTING})
    mnt.umount()
    model.keys |= {key: typed for key, _, typed in FITTING}
    assert read(source) == model

    # What one step has staged, the next must keep.
    entries = [f"{key}={json.dumps(value)}" for key, value, _ in FITTING if key != "one.latin"]
    stfs.run("meta", other, *entries)
    stfs.run("meta", other, "one.latin=7", "general.version=1.0", "new.text=a b", "--commit")
    texts = {"one.latin": "7", "general.version": "1.0", "new.text": "a b"}
    model.keys |= {key: ("string", text) for key, text in texts.items()}
    assert read(other) == model


MISFITS = {
    "one.u8": 256,
    "one.u32": -1,
    "one.i8": -129,
    "one.u64": 2**64,
    "one.i32": 1.5,
    "one.f32": 1e39,
    "one.nan": 1e-60,
    "one.bool": 1,
    "one.u16": [1],
    "many.u8": 1,
    "many.i16": [1, "2"],
    "new.nested": [[1]],
    "new.typed": {"type": "u128", "value": 1},
    "test.context_length": -1,
    "tokenizer.ggml.add_bos_token": 1,
}


def test_a_value_that_does_not_fit_is_refused(stfs, mnt):
    for key, value in MISFITS.items():
        assert key in stfs.run("meta", mnt, f"{key}={json.dumps(value)}", code=2).stderr
    for key, value in [("one.u8", 256), ("general.name", 5), ("new.nothing", None)]:
        edit_keys(mnt, {key: value})
        assert key in mnt.commit(code=5).stderr
        stfs.run("discard", mnt)


def test_what_ggml_refuses_is_never_saved(stfs, mnt, source):
    before = source.read_bytes()
    plain = Tensor.weights([1])
    edits = {
        "at most 63": lambda: mnt.write("n" * 64, plain),
        "at most 4": lambda: mnt.write("x", Tensor.weights([1] * 5)),
        "no dtype U8": lambda: mnt.write("x", Tensor.of_bytes(b"x")),
        "no rows": lambda: mnt.write("x", Tensor("F32", [0, 2], b"")),
        "32": lambda: mnt.write("x", Tensor("Q8_0", [2, 16], bytes(34))),
        "no ties": lambda: os.symlink("norm.bin", mnt / "x.bin"),
        "is empty": lambda: edit_keys(mnt, {"": 1}),
        "power of two": lambda: edit_keys(mnt, {"general.alignment": 48}),
        "split.count": lambda: edit_keys(mnt, {"split.count": 2}),
        "stfs.padding": lambda: edit_keys(mnt, {"stfs.padding": "x"}),
    }
    for words, edit in edits.items():
        edit()
        assert words in mnt.commit("-oaccept=all", code=5).output
        stfs.run("discard", mnt)
    assert source.read_bytes() == before
    mnt.write("n" * 63, plain)
    mnt.umount()
    assert read(source).tensors["n" * 63] == plain


def test_a_tensor_of_an_unknown_dtype_is_moved_and_kept(stfs, folder, model):
    model.tensors = {"odd": noise("GGML_137", [2, 32]), **model.tensors}
    model.tensors["last"] = noise("GGML_137", [32])
    source = model.write(folder / "m.gguf")
    assert "GGML_137" in stfs.run("ls", source).stdout
    stfs.run("rename", source, "^odd", "even", "--commit")
    model.tensors["even"] = model.tensors.pop("odd")
    assert read(source) == model


def test_unpack_and_pack_give_every_type_back(stfs, source, model, tmp_path):
    stfs.run("unpack", source, "work")
    stfs.run("pack", "work", "packed.gguf")
    assert read(tmp_path / "packed.gguf") == model


def test_outputs(stfs, folder, source, model, tmp_path):
    before = source.read_bytes()
    for name in ["model.safetensors", "other-Q8_0.gguf", "mmproj-F16.gguf", "README.md"]:
        (folder / name).write_bytes(b"")
    (folder / "config.json").write_text("{}")
    mnt = stfs.mount(source)
    assert "x.safetensors" in mnt.commit("-ooutput=x.safetensors", code=2).stderr
    mnt.sh("rm half.*")
    stfs.run("convert", mnt, "set", "-o", "shard_size=300")
    mnt.commit("-o", f"output={tmp_path}/edited.gguf")
    del model.tensors["half"]
    assert read(tmp_path / "edited.gguf") == model
    assert read(tmp_path / "set/m-00001-of-00003.gguf") == model
    carried = {name for name in os.listdir(tmp_path / "set") if "-of-" not in name}
    assert carried == {"README.md", "config.json", "mmproj-F16.gguf"}
    stfs.run("convert", "set", "joined.gguf")
    assert read(tmp_path / "joined.gguf") == model
    assert source.read_bytes() == before


def test_a_folder_that_is_named_like_a_gguf_stays_only_with_a_model(stfs, source, model, tmp_path):
    stfs.run("convert", "-n", source, "x.gguf/")
    stfs.run("convert", "absent", "x.gguf/", code=3)
    stfs.run("rm", source, "half", "-o", "output=x.gguf/")
    assert not (tmp_path / "x.gguf").exists()
    stfs.run("rm", source, "norm", "--commit", "-o", "output=x.gguf/")
    del model.tensors["half"], model.tensors["norm"]
    assert read(tmp_path / "x.gguf/m.gguf") == model


def test_diff_shows_each_value_as_its_type_has_it(stfs, folder, source, model):
    model.keys |= {"one.u8": ("u16", 255), "one.bool": ("bool", False), "new": ("string", "7")}
    other = model.write(folder / "other.gguf")
    shown = stfs.run("diff", source, other, code=1).stdout
    for words in ["u8 255 -> u16 255", ": true -> false", '(none) -> "7"']:
        assert words in shown
    entries = json.loads(stfs.run("diff", "--json", source, other, code=1).stdout)["metadata"]
    assert {"key": "one.bool", "from": True, "to": False} in entries


def test_a_commit_does_not_change_the_container(stfs, source, tmp_path):
    plain = tmp_path / "plain.safetensors"
    plain.write_bytes(struct.pack("<Q", 8) + b"{}      ")
    assert stfs.refusal(plain, f"output={tmp_path}/x.gguf").code == 2
    assert stfs.refusal(source, f"output={tmp_path}/x.safetensors").code == 2
    assert "dequantize" in stfs.run("convert", source, "x.safetensors", code=2).stderr


def test_in_place_once_the_header_has_room(stfs, source, model):
    def set_template(text):
        result = stfs.run(
            "meta", source, f"tokenizer.chat_template={text}", "--commit", "-oinplace"
        )
        model.keys["tokenizer.chat_template"] = ("string", text)
        assert read(source) == model
        return result.stderr

    assert "has no room" in set_template("x" * 100)
    before = source.stat()
    assert read(source).room > 10000
    for length in (9000, 1):
        assert "not committing" not in set_template("y" * length)
    mnt = stfs.mount(source, "inplace")
    assert gguf_files.PADDING_KEY not in mnt.read().metadata
    model.tensors["norm"] = Tensor.weights([5], 1)
    mnt.write("norm", model.tensors["norm"])
    mnt.umount()
    assert read(source) == model
    assert (source.stat().st_ino, source.stat().st_size) == (before.st_ino, before.st_size)


def test_a_split_set_is_one_model(stfs, folder, model):
    first = model.write_split(folder / "m", [0, 2, 2, 1])
    parts = sorted(folder.iterdir())
    inodes = [part.stat().st_ino for part in parts]
    mnt = stfs.mount(parts[2])
    assert mnt.read().tensors == model.tensors
    assert "split.no" not in mnt.read().metadata
    edit_keys(mnt, {"general.name": "other"})
    mnt.sh("printf abcd | dd of=half.bin conv=notrunc status=none")
    mnt.commit()
    model.keys["general.name"] = ("string", "other")
    model.tensors["half"] = model.tensors["half"].patched(0, b"abcd")
    assert read(first) == model
    kept = [part.stat().st_ino == inode for part, inode in zip(parts, inodes, strict=True)]
    assert kept == [False, True, True, False]

    mnt.sh("rm half.* norm.*; cp w.k.bin w.k2.bin; cp w.k.json w.k2.json")
    mnt.umount()
    del model.tensors["half"], model.tensors["norm"]
    model.tensors["w.k2"] = model.tensors["w.k"]
    assert read(first) == model
    assert sorted(folder.iterdir()) == parts


def test_an_incomplete_split_set_is_named_and_salvaged(stfs, folder, model, tmp_path):
    first = model.write_split(folder / "m", [2, 2, 1])
    _, second, third = sorted(folder.iterdir())
    second.write_bytes(third.read_bytes())
    assert "file 3 of 3" in stfs.run("check", folder, code=(1, 3)).output
    second.unlink()
    assert second.name in stfs.refusal(folder).message
    stfs.run("convert", first, "rest", "-o", "repair")
    del model.tensors["w.k"], model.tensors["w.iq"]
    assert read(tmp_path / "rest" / first.name) == model
    renamed = first.rename(folder / "renamed.gguf")
    assert "file 1 of a split set of 3" in stfs.run("ls", renamed, code=3).stderr


def _start(tensors, keys, version=3):
    return b"GGUF" + struct.pack("<IQQ", version, tensors, keys)


def _one_tensor(dtype, shape):
    return Gguf({}, {"t": Tensor(dtype, shape, bytes(64))}).to_bytes()


def test_a_file_that_cannot_be_read_gets_a_clear_error(stfs, folder, model):
    key = struct.pack("<Q", 1) + b"k"
    two = Gguf({"k": ("u8", 1), "l": ("u8", 2)}, {"t": noise("I8", [1]), "u": noise("I8", [2])})
    files = [
        ("big-endian", b"GGUF" + struct.pack(">IQQ", 3, 0, 0)),
        ("version 1", _start(0, 0, 1)),
        ("version 4", _start(0, 0, 4)),
        ("truncated inside its header", b"GGUF\3"),
        ("truncated inside its header", model.to_bytes()[:400]),
        ("limit", _start(2**63, 0)),
        ("limit", _start(0, 1) + key + struct.pack("<IIQ", 9, 8, 2**61)),
        ("limit", _start(0, 1) + key + struct.pack("<IQ", 8, 2**64 - 1)),
        ("no type 13", _start(0, 1) + key + struct.pack("<IQ", 13, 0)),
        ("nested", _start(0, 1) + key + b"\t\0\0\0" + struct.pack("<IQ", 9, 1) * 99),
        ("no UTF-8", Gguf({b"\xff": ("u8", 1)}).to_bytes()),
        ("two values", two.to_bytes().replace(b"\0l", b"\0k")),
        ("twice", two.to_bytes().replace(b"\0u", b"\0t")),
        ("power of two", Gguf({"general.alignment": ("u32", 24)}).to_bytes()),
        ('tensor "t"', _one_tensor("Q8_0", [2, 16])),
        ('tensor "t"', _one_tensor("F32", [2**40, 2**40])),
    ]
    for words, data in files:
        (folder / "bad.gguf").write_bytes(data)
        assert words in stfs.run("ls", folder / "bad.gguf", code=3).output


def test_damage_that_a_repair_mends_or_works_around(stfs, folder, model, tmp_path):
    source = folder / "m.gguf"
    source.write_bytes(model.to_bytes(gap=32))
    assert "ggml wants it at" in stfs.run("check", source, code=1).stdout
    stfs.mount(source, "repair").umount()
    assert read(source) == model

    source.write_bytes(model.to_bytes()[:-20])
    assert "cuts off 1 of 5" in stfs.refusal(source).message
    stfs.run("convert", source, "rest.gguf", "-o", "repair")
    del model.tensors["half"]
    assert read(tmp_path / "rest.gguf") == model


def test_nested_lists_show_but_are_not_written(stfs, folder, model):
    nested = {"nest": ("list", [("u8", [1, 2]), ("string", ["a"])])}
    source = Gguf(model.keys | nested, model.tensors).write(folder / "m.gguf")
    assert stfs.run("meta", source, "nest").stdout == '[[1,2],["a"]]\n'
    assert (
        "lists in a list"
        in stfs.run("meta", source, "one.u8=255", "a=b", "--commit", code=5).stderr
    )
    stfs.run("meta", source, "--remove", "nest", "--remove", "a", "--commit")
    assert read(source) == model


def test_a_folder_with_several_models_names_them(stfs, folder, source, model):
    model.write(folder / "mmproj-F16.gguf")
    assert "w.q8" in stfs.run("ls", folder).stdout
    model.write_split(folder / "big", [3, 2])
    assert "big-00001-of-00002.gguf, m.gguf\n" in stfs.run("ls", folder, code=3).stderr


def test_a_blob_of_ollama_is_not_saved_over(stfs, folder, model):
    blob = model.write(folder / f"sha256-{'0a' * 32}")
    assert "Ollama" in stfs.run("meta", blob, "a=b", "--commit", code=5).stderr
    assert read(blob) == model
