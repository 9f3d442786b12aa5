"""Public sharded models and indexes, when STFS_CORPUS is set."""

import json
import shutil

import pytest

from support import corpus, files, reference, shards
from support.models import read_header, write_sparse
from support.shards import INDEX


@pytest.mark.parametrize("index", corpus.files("sharded", INDEX))
def test_public_shards_round_trip(stfs, folder, tmp_path, index):
    for path in index.parent.iterdir():
        shutil.copyfile(path, folder / path.name)
    model = shards.load(folder)
    mnt = stfs.mount(folder)
    assert mnt.read() == model
    mnt.sh("for file in *.bin *.json; do cat -- $file > copy; mv -- copy $file; done")
    mnt.umount()
    stfs.sh('diff -r "$1" "$2"', folder, index.parent)

    stfs.run("unpack", folder, tmp_path / "work")
    stfs.run("pack", tmp_path / "work", tmp_path / "packed.safetensors")
    assert reference.load(tmp_path / "packed.safetensors").tensors == model.tensors


def write_stand_ins(folder, index):
    """Shards of holes with the index's names, whose tensors add up to its total size."""
    listed = index["weight_map"]
    size, rest = divmod(index["metadata"]["total_size"], len(listed))
    layouts = {}
    for position, (name, shard) in enumerate(listed.items()):
        layouts.setdefault(shard, {})[name] = ("U8", [size + (position < rest)])
    for shard, layout in layouts.items():
        write_sparse(folder / shard, layout)


@pytest.mark.parametrize("original", corpus.files("indexes", "*.json"))
def test_renaming_there_and_back_restores_a_public_index(stfs, folder, original):
    shutil.copyfile(original, folder / INDEX)
    index = shards.read_index(folder)
    write_stand_ins(folder, index)
    name, shard = list(index["weight_map"].items())[100]
    header, before = read_header(folder / shard)[0], shards.identities(folder)
    summary = json.loads(stfs.run("check", "--json", folder).stdout)
    assert summary["bytes"] == index["metadata"]["total_size"]

    mnt = stfs.mount(folder)
    assert len(files.names(mnt)) == 2 * len(index["weight_map"]) + 1
    files.write_at(mnt / f"{name}.bin", 1000, b"edit")
    mnt.sh(f"mv {name}.bin renamed.bin")
    mnt.commit()
    assert shards.read_index(folder)["weight_map"]["renamed"] == shard
    mnt.sh(f"mv renamed.bin {name}.bin")
    mnt.umount()

    assert shards.changed_since(before, folder) == {shard, INDEX}
    assert (folder / INDEX).read_bytes() == original.read_bytes()
    assert read_header(folder / shard)[0] == header
    assert reference.read_range(folder / shard, name, 999, 1005) == b"\0edit\0"
