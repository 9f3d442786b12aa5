"""An index keeps its keys and its style, and its totals follow the model."""

import json

import pytest

from support import shards
from support.models import Model, Tensor
from support.shards import INDEX

NEW = Tensor.random("F16", [3])

STYLES = {
    "transformers": lambda index: json.dumps(index, indent=2) + "\n",
    "one line": json.dumps,
    "tight": lambda index: json.dumps(index, separators=(",", ":")),
    "tabs": lambda index: json.dumps(index, indent="\t"),
    "windows": lambda index: json.dumps(index, indent=4).replace("\n", "\r\n"),
}


def edit(stfs, folder, parts):
    """Removes 4 parameters in 16 bytes, and adds 3 in 6."""
    mnt = stfs.mount(folder)
    mnt.sh("rm embed.weight.*")
    mnt.write("layers.2.scale", NEW)
    mnt.umount()
    del parts[shards.name(1)]["embed.weight"]
    parts[shards.name(2)]["layers.2.scale"] = NEW
    assert shards.load_parts(folder) == parts


def with_other_keys(index):
    metadata = {"note": "é", **index["metadata"], "big": 2**70}
    return {"first": [1.5, None], **index, "metadata": metadata, "last": {"total_size": 1}}


@pytest.mark.parametrize("style", STYLES)
def test_style_and_other_keys_stay(stfs, sharded, parts, style):
    def text():
        return STYLES[style](with_other_keys(shards.make_index(parts))).encode()

    (sharded / INDEX).write_bytes(text())
    edit(stfs, sharded, parts)
    assert (sharded / INDEX).read_bytes() == text()


@pytest.mark.parametrize("style", STYLES)
def test_index_of_one_tensor_grows_in_its_style(stfs, folder, style):
    parts = {shards.name(1, count=1): Model({"a": NEW})}
    shards.write(folder, parts).write_bytes(STYLES[style](shards.make_index(parts)).encode())
    mnt = stfs.mount(folder)
    mnt.write("b", NEW)
    mnt.umount()
    parts[shards.name(1, count=1)]["b"] = NEW
    assert (folder / INDEX).read_bytes() == STYLES[style](shards.make_index(parts)).encode()


def test_unsorted_index_keeps_its_order(stfs, sharded, parts):
    listed = dict(reversed(shards.weight_map(parts).items()))
    shards.write_index(sharded / INDEX, {"weight_map": listed})
    edit(stfs, sharded, parts)
    names = list(shards.read_index(sharded)["weight_map"])
    names.remove("layers.2.scale")
    assert names == [name for name in listed if name != "embed.weight"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"total_size": 7, "total_parameters": 1000}, {"total_size": 102, "total_parameters": 999}),
        ({"total_size": "112"}, {"total_size": "102"}),
        ({"total_size": 112.0}, {"total_size": 102.0}),
        ({"total_size": None}, {"total_size": None}),
        ({}, {}),
        (None, None),
    ],
)
def test_size_is_counted_and_parameters_follow_the_difference(stfs, sharded, parts, before, after):
    shards.write_index(sharded / INDEX, shards.make_index(parts) | {"metadata": before})
    edit(stfs, sharded, parts)
    assert json.dumps(shards.read_index(sharded)["metadata"]) == json.dumps(after)


def test_reinterpreting_a_tensor_changes_the_parameter_count(stfs, sharded, parts):
    index = shards.make_index(parts) | {"metadata": {"total_parameters": 28}}
    mnt = stfs.mount(shards.write_index(sharded / INDEX, index))
    (mnt / "norm.weight.json").write_text('{"dtype": "U8", "shape": [16]}')
    mnt.umount()
    assert shards.read_index(sharded)["metadata"] == {"total_parameters": 40}


def test_escaped_names_keep_their_spelling(stfs, folder):
    parts = {"é.safetensors": Model({"gewicht.ü": NEW, 'a"b': NEW, "gone": NEW})}
    mnt = stfs.mount(shards.write(folder, parts))
    mnt.sh("rm gone.*")
    mnt.umount()
    del parts["é.safetensors"]["gone"]
    assert shards.load_parts(folder) == parts
    assert '"gewicht.\\u00fc"' in (folder / INDEX).read_text(encoding="utf-8")
