"""The rows of the damage table, for one file."""

import json
import pickle
import struct
import zipfile

import pytest

from support import files, reference
from support.models import Model, Tensor, read_header, write_raw

A, B = Tensor.of_bytes(b"aaaa"), Tensor.of_bytes(b"bbbb")
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 9\n"


def entry(begin, end, dtype="U8"):
    return {"dtype": dtype, "shape": [end - begin], "data_offsets": [begin, end]}


def framed(text: bytes):
    return struct.pack("<Q", len(text)) + text


SOUND = {"a": entry(0, 4), "b": entry(4, 8)}
SOUND_TEXT = json.dumps(SOUND).encode()
WHOLE = Model({"a": A, "b": B})

# Header, data, the words that name the fault, and the model that it holds.
INTACT = {
    "NUL padding": (SOUND_TEXT + b"\0\0\0", b"aaaabbbb", "padded with NUL", WHOLE),
    "BOM": (b"\xef\xbb\xbf" + SOUND_TEXT, b"aaaabbbb", "byte order mark", WHOLE),
    "trailing bytes": (SOUND, b"aaaabbbb...", "3 trailing bytes", WHOLE),
    "hole": (SOUND | {"b": entry(6, 10)}, b"aaaa..bbbb", "hole of 2 unused bytes", WHOLE),
    "shared range": (
        SOUND | {"b": entry(0, 4)},
        b"aaaa",
        "share the same bytes",
        Model({"a": A, "b": A}),
    ),
    "overlap": (
        SOUND | {"b": entry(2, 6)},
        b"aaaabb",
        '"a" and "b" overlap',
        Model({"a": A, "b": Tensor.of_bytes(b"aabb")}),
    ),
    "integer in the metadata": (
        {"__metadata__": {"epoch": 3}} | SOUND,
        b"aaaabbbb",
        '"epoch" is not a string: 3',
        Model(WHOLE.tensors, {"epoch": "3"}),
    ),
}

UNREADABLE = {
    "LFS pointer": (LFS_POINTER, "`git lfs pull`"),
    "login page": (b"\n<!DOCTYPE html>\n<html><title>Log in</title></html>", "web page (HTML)"),
    "GGML": (b"tjgg" + struct.pack("<IQQ", 3, 0, 0), "from before GGUF"),
    "empty": (b"", "is empty"),
    "zeros": (bytes(4096), "download may be unfinished"),
    "junk": (bytes(range(7, 250)), "not a model"),
    "server's error": (b'{"error": "Access is restricted"}', "not a model's index"),
    "cut in the header": (framed(SOUND_TEXT)[:-10], "at least 10 bytes are missing"),
    "header over the limit": (struct.pack("<Q", 100_000_001) + b"{}", "limit of 100,000,000"),
    "deep nesting": (framed(b'{"a":{"x":' + b"[" * 200), "nested too deep"),
    "duplicate name": (
        framed(SOUND_TEXT.replace(b'"b"', b'"a"')) + b"aaaabbbb",
        'lists the tensor "a" twice',
    ),
    "wrong size": (
        framed(json.dumps({"a": entry(0, 4, "F32")}).encode()) + b"aaaa",
        'tensor "a": F32 [4] takes 16 bytes',
    ),
}


@pytest.fixture
def path(folder):
    return folder / "model.safetensors"


@pytest.mark.parametrize("fault", INTACT)
def test_intact_tensors_mount_read_only_with_a_warning(stfs, path, fault):
    header, data, words, model = INTACT[fault]
    write_raw(path, header, data, pad=False)
    assert not reference.accepts(path)
    untouched = files.identity(path)
    assert words in stfs.run("check", path, code=1).stdout

    mnt = stfs.mount(path)
    assert words in mnt.log
    assert "-o repair" in mnt.log
    assert mnt.read() == model
    with pytest.raises(OSError, match="Read-only"):
        (mnt / "a.bin").unlink()
    mnt.umount()
    assert files.identity(path) == untouched


@pytest.mark.parametrize("fault", INTACT)
def test_repair_writes_a_valid_model_and_keeps_the_original(stfs, folder, path, fault):
    header, data, _, model = INTACT[fault]
    original = write_raw(path, header, data, pad=False).read_bytes()
    assert stfs.mount(path, "repair").end_by("fusermount3") == 0
    assert reference.load(path) == model
    assert files.names(folder) == [path.name, f"{path.name}.damaged"]
    assert (folder / f"{path.name}.damaged").read_bytes() == original


def test_repair_takes_edits_and_parts_shared_ranges(stfs, path):
    mnt = stfs.mount(write_raw(path, *INTACT["shared range"][:2]), "repair")
    (mnt / "b.bin").write_bytes(B.data)
    mnt.umount()
    assert reference.load(path) == WHOLE


def test_repair_overwrites_no_earlier_original(stfs, folder, path):
    originals = []
    for data in (b"aaaabbbb1", b"aaaabbbb2"):
        originals.append(write_raw(path, SOUND, data).read_bytes())
        stfs.mount(path, "repair").umount()
    assert [kept.read_bytes() for kept in sorted(folder.glob("*.damaged*"))] == originals


def test_repair_leaves_a_valid_model_alone(stfs, folder, source):
    untouched = files.identity(source)
    stfs.mount(source, "repair").umount()
    assert files.identity(source) == untouched
    assert files.names(folder) == [source.name]


def test_output_of_a_damaged_model_needs_repair(stfs, folder, path):
    write_raw(path, SOUND, b"aaaabbbb...")
    output = folder / "out.safetensors"
    assert "-o repair" in stfs.refusal(path, f"output={output}").message
    stfs.mount(path, "repair", f"output={output}").umount()
    assert reference.load(output) == WHOLE
    assert files.names(folder) == [path.name, output.name]


def test_unknown_dtype_is_opaque_and_kept(stfs, path):
    novel = {"dtype": "F3_NEW", "shape": [5, 2], "data_offsets": [4, 8]}
    mnt = stfs.mount(write_raw(path, SOUND | {"b": novel}, b"aaaabbbb"))
    assert 'tensor "b" has the unknown dtype F3_NEW' in mnt.log
    assert mnt.read()["b"] == Tensor("F3_NEW", [5, 2], b"bbbb")
    mnt.sh("rm a.*")
    mnt.umount()
    header, start = read_header(path)
    assert header == {"b": novel | {"data_offsets": [0, 4]}}
    assert path.read_bytes()[start:] == b"bbbb"


@pytest.mark.parametrize("options", [[], ["ro"], ["repair"]])
def test_truncated_file_is_refused_with_the_missing_bytes(stfs, path, options):
    refusal = stfs.refusal(write_raw(path, SOUND, b"aaaab"), *options)
    assert refusal.code == 3
    assert "model.safetensors is truncated: 3 of its" in refusal.message
    assert "-o repair,output=PATH" in refusal.message


def test_complete_tensors_of_a_truncated_file_are_saved(stfs, folder, path):
    output = folder / "out.safetensors"
    untouched = files.identity(write_raw(path, SOUND, b"aaaab"))
    mnt = stfs.mount(path, f"repair,output={output}")
    assert "lost: b\n" in mnt.log
    mnt.umount()
    assert reference.load(output) == Model({"a": A})
    assert files.identity(path) == untouched


@pytest.mark.parametrize("kind", UNREADABLE)
def test_what_is_no_model_is_refused_by_name(stfs, folder, path, kind):
    content, words = UNREADABLE[kind]
    path.write_bytes(content)
    refusal = stfs.refusal(path, "repair")
    assert refusal.code == 3
    assert path.name in refusal.message
    assert words in refusal.message
    assert words in stfs.run("check", folder, code=3).output
    assert files.names(folder) == [path.name]


def write_zip_checkpoint(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps(None, protocol=2))


def write_legacy_checkpoint(path):
    path.write_bytes(pickle.dumps(0x1950A86A20F9469CFC6C, protocol=2))


@pytest.mark.parametrize("write", [write_zip_checkpoint, write_legacy_checkpoint])
def test_pytorch_file_with_the_wrong_ending_is_named(stfs, path, write):
    write(path)
    refusal = stfs.refusal(path)
    assert refusal.code == 3
    assert "PyTorch" in refusal.message
