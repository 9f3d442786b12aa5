"""The folders under .as/: their names, their sizes, and that they follow every edit."""

import contextlib
import errno
import io
import json
import mmap
import os
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from views import arrays
from views.arrays import SUFFIXES, view

from support import files, shards
from support.models import GIB, Model, Tensor, read_header, write_raw, write_sparse
from support.processes import bytes_read_by, wait_until

LAYOUTS = {"flat": [], "tree": ["tree"]}


@pytest.fixture
def model():
    return Model(
        {
            "step": arrays.tensor("I64", 7),
            "layers.0.weight": arrays.normal("F32", [40, 30]),
            "layers.0.weight.absmax": arrays.normal("BF16", [3]),
            "nothing": arrays.normal("F16", [0, 2]),
        },
        {"format": "pt"},
    )


def stem_of(name, layout):
    return name.replace(".", "/") if layout == "tree" else name


def contents(root: Path):
    """Every file below `root`, each of which must be as long as it says."""
    found = {}
    for folder, _, names in os.walk(root):
        for path in (Path(folder, name) for name in names):
            size = path.stat().st_size
            found[str(path.relative_to(root))] = content = path.read_bytes()
            assert len(content) == size, path
    return found


def listing(mnt):
    return [json.loads(line) for line in (mnt / ".as/tensors.jsonl").read_text().splitlines()]


def test_the_views_are_reachable_but_not_listed(mnt):
    assert ".as" not in files.names(mnt)
    assert files.names(mnt / ".as") == [
        "bin",
        "gguf",
        "hist",
        "model",
        "npy",
        "png",
        "report.html",
        "stats",
        "summary.txt",
        "tensors.jsonl",
        "txt",
    ]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_tensor_has_every_view(stfs, source, model, layout):
    mnt = stfs.mount(source, *LAYOUTS[layout])
    stems = {name: stem_of(name, layout) for name in model.tensors}
    for kind, suffix in SUFFIXES.items():
        assert set(contents(mnt / ".as" / kind)) == {stem + suffix for stem in stems.values()}
    for name, stem in stems.items():
        expected = arrays.shown(model[name])
        arrays.assert_same_bits(np.load(view(mnt, "npy", stem)), expected)
        assert len(view(mnt, "txt", stem).read_text().split()) == expected.size
        assert arrays.stats_of(mnt, stem) == arrays.expected_stats(model[name])
        Image.open(io.BytesIO(view(mnt, "png", stem).read_bytes())).verify()
    assert files.names(source.parent) == [source.name]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("copy", ["cp -r .as {}", "tar -cf - .as | tar -xf - -C {}"])
def test_sizes_are_true_before_the_first_read(stfs, source, tmp_path, layout, copy):
    mnt = stfs.mount(source, *LAYOUTS[layout])
    (tmp_path / "copy").mkdir()
    mnt.sh(copy.format(tmp_path / "copy"))
    copied = contents(tmp_path / "copy/.as")
    assert len(copied) == 4 * 7 + 4
    assert copied == contents(mnt / ".as")


def test_an_archive_of_an_edited_model_is_whole(mnt, tmp_path):
    mnt.sh(f"rm step.*; stfs cast . F16; tar -cf {tmp_path}/model.tar -C .as model")
    mnt.umount()
    with tarfile.open(tmp_path / "model.tar") as archive:
        archived = archive.extractfile("model/model.safetensors").read()
    assert archived == (tmp_path / "models/model.safetensors").read_bytes()


EDITS = {
    "overwrite": "dd if=/dev/zero of=$w.bin bs=64 count=1 conv=notrunc status=none",
    "replace": "head -c 4800 /dev/zero > t; mv t $w.bin",
    "reshape": "sed -i 's/40, 30/20, 60/' $w.json",
    "reinterpret": "sed -i s/F32/I32/ $w.json",
    "rename": "mv $w.bin other.bin",
    "remove": "rm $w.bin",
    "add": "cp $w.bin other.bin; cp $w.json other.json",
    "text": "seq 1200 > .as/txt/$w.txt",
    "cast": "stfs cast . BF16",
}


def tensor_views(mnt):
    """All but tensors.jsonl, whose offsets are the source's."""
    return {kind: contents(mnt / ".as" / kind) for kind in [*SUFFIXES, "model"]}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("edit", EDITS)
def test_no_view_is_stale_after_an_edit_a_discard_or_a_commit(stfs, source, layout, edit):
    mnt = stfs.mount(source, *LAYOUTS[layout])
    script = f"w={stem_of('layers.0.weight', layout)}; {EDITS[edit]}"
    original = tensor_views(mnt)
    mnt.sh(script)
    assert tensor_views(mnt) != original
    stfs.run("discard", mnt)
    assert tensor_views(mnt) == original

    mnt.sh(script)
    edited = tensor_views(mnt)
    mnt.commit()
    fresh = stfs.mount(source, "ro", *LAYOUTS[layout])
    assert edited == tensor_views(fresh)
    assert contents(mnt / ".as") == contents(fresh / ".as")


def test_an_edit_shows_once_fsync_or_msync_returns(mnt):
    assert arrays.stats_of(mnt, "step")["max"] == 7
    with open(mnt / "step.bin", "r+b", buffering=0) as file:
        file.write(b"\x08")
        os.fsync(file.fileno())
        assert arrays.stats_of(mnt, "step")["max"] == 8
        with mmap.mmap(file.fileno(), 0) as mapping:
            for value in [9, 10]:
                mapping[0] = value
                mapping.flush()
                assert arrays.stats_of(mnt, "step")["max"] == value
                assert int(view(mnt, "txt", "step").read_text()) == value


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_listing_says_where_each_tensor_is(stfs, source, model, layout):
    header, start = read_header(source)
    assert {line["name"]: line for line in listing(stfs.mount(source, *LAYOUTS[layout]))} == {
        name: {
            "name": name,
            "path": f"{stem_of(name, layout)}.bin",
            "dtype": tensor.dtype,
            "shape": tensor.shape,
            "bytes": len(tensor.data),
            "file": source.name,
            "offset": start + header[name]["data_offsets"][0],
        }
        for name, tensor in model.tensors.items()
    }


def test_the_listing_names_the_shards_and_follows_edits(stfs, folder):
    parts = shards.sample()
    mnt = stfs.mount(shards.write(folder, parts))
    assert {line["name"]: line["file"] for line in listing(mnt)} == shards.weight_map(parts)
    mnt.sh("rm layers.* norm.*; stfs cast . F16")
    mnt.write("a%2Fb", Tensor.of_bytes(b"new"))
    assert {line["name"]: (line["path"], line["bytes"]) for line in listing(mnt)} == {
        "embed.weight": ("embed.weight.bin", 8),
        "a/b": ("a%2Fb.bin", 3),
    }


@pytest.mark.parametrize("dtype", ["F6_E2M3", "F6_E3M2", "F128"])
def test_a_dtype_that_cannot_be_decoded_has_no_view(stfs, folder, dtype):
    header = {"w": {"dtype": dtype, "shape": [4], "data_offsets": [0, 3]}}
    mnt = stfs.mount(write_raw(folder / "odd.safetensors", header, b"raw"))
    assert [line["dtype"] for line in listing(mnt)] == [dtype]
    for kind in SUFFIXES:
        assert files.names(mnt / ".as" / kind) == []
        with pytest.raises(OSError, match=rf"Errno {errno.EOPNOTSUPP}\b"):
            view(mnt, kind, "w").read_bytes()


def test_only_npy_and_txt_can_be_written(mnt, model):
    for name in ["stats/step.json", "png/step.png", "tensors.jsonl", "stats/new", "report.html"]:
        with pytest.raises(OSError, match=r"Permission denied|Read-only|not permitted"):
            (mnt / ".as" / name).write_bytes(b"1")
    assert mnt.read() == model


def test_a_read_only_mount_takes_no_view(stfs, source):
    with pytest.raises(OSError, match="Read-only"):
        view(stfs.mount(source, "ro"), "txt", "step").write_text("1\n")


@pytest.mark.parametrize("kind", ["stats", "png", "hist"])
def test_a_slow_view_stalls_nothing_else(stfs, folder, kind):
    layout = {"endless": ("F32", [256, GIB]), "small": ("U8", [2])}
    mnt = stfs.mount(write_sparse(folder / "huge.safetensors", layout, [("small", 0, b"\1\2")]))
    assert "endless" in mnt.sh("ls -lR .as")
    before = bytes_read_by(mnt.daemon)
    with contextlib.ExitStack() as stack:
        slow = stack.enter_context(
            subprocess.Popen(["cat", view(mnt, kind, "endless")], stderr=subprocess.DEVNULL)
        )
        stack.callback(mnt.kill)
        assert wait_until(lambda: bytes_read_by(mnt.daemon) > before + GIB // 64, 30)
        assert files.read_at(mnt / "endless.bin", 512 * GIB, 4) == bytes(4)
        assert arrays.stats_of(mnt, "small")["max"] == 2
        view(mnt, "txt", "small").write_text("3 4\n")
        assert (mnt / "small.bin").read_bytes() == b"\3\4"
        assert mnt.status()["modified"] == ["small"]
        assert slow.poll() is None
