"""The rows of the damage table, for a model with an index."""

import os

import pytest

from support import files, reference, shards
from support.models import Tensor
from support.shards import INDEX

FIRST, SECOND, THIRD = map(shards.name, (1, 2, 3))


def relist(folder, name, shard):
    index = shards.read_index(folder)
    index["weight_map"][name] = shard
    if shard is None:
        del index["weight_map"][name]
    shards.write_index(folder / INDEX, index)


def leave_out_of_the_index(folder):
    relist(folder, "norm.weight", None)
    return f'"norm.weight" is in {THIRD} but not in the index', [INDEX]


def list_in_the_wrong_shard(folder):
    relist(folder, "norm.weight", FIRST)
    return f'"norm.weight" is in {THIRD}, but the index says {FIRST}', [INDEX]


def put_a_name_in_two_shards(folder):
    part = reference.load(folder / FIRST)
    part["norm.weight"] = Tensor.of_bytes(b"the other copy")
    part.write(folder / FIRST)
    return f'"norm.weight" is in two shards; the copy in {THIRD} counts', [FIRST]


def append_to_a_shard(folder):
    with (folder / SECOND).open("ab") as file:
        file.write(b"\n")
    return f"{SECOND}: 1 trailing byte after", [SECOND]


def start_the_index_with_a_bom(folder):
    (folder / INDEX).write_bytes(b"\xef\xbb\xbf" + (folder / INDEX).read_bytes())
    return "byte order mark", [INDEX]


@pytest.mark.parametrize(
    "damage",
    [
        leave_out_of_the_index,
        list_in_the_wrong_shard,
        put_a_name_in_two_shards,
        append_to_a_shard,
        start_the_index_with_a_bom,
    ],
)
def test_intact_tensors_are_read_only_until_repaired(stfs, sharded, parts, damage):
    words, damaged = damage(sharded)
    originals = {name: (sharded / name).read_bytes() for name in damaged}
    before = shards.identities(sharded)
    mnt = stfs.mount(sharded)
    assert words in mnt.log
    assert "mounting read-only" in mnt.log
    assert mnt.read() == shards.merged(parts)
    mnt.umount()

    stfs.mount(sharded, "repair").umount()
    assert shards.load_parts(sharded) == parts
    assert {path.stem: path.read_bytes() for path in sharded.glob("*.damaged")} == originals
    assert shards.changed_since(before, sharded) == {*damaged, *(f"{n}.damaged" for n in damaged)}
    stfs.run("check", sharded)


def remove_a_shard(folder):
    (folder / SECOND).unlink()
    return f"the shard {SECOND} is missing", ["layers.2.bias", "layers.2.weight"]


def leave_a_dangling_link(folder):
    outcome = remove_a_shard(folder)
    (folder / SECOND).symlink_to("nowhere")
    return outcome


def truncate_a_shard(folder):
    os.truncate(folder / SECOND, (folder / SECOND).stat().st_size - 5)
    return f"{SECOND} is truncated: 5 of its", ["layers.2.weight"]


def truncate_a_shards_header(folder):
    os.truncate(folder / SECOND, 20)
    return f"{SECOND} is truncated inside its header", ["layers.2.bias", "layers.2.weight"]


def leave_an_lfs_pointer(folder):
    (folder / SECOND).write_text("version https://git-lfs.github.com/spec/v1\n")
    return f"{SECOND} is a Git LFS pointer", ["layers.2.bias", "layers.2.weight"]


def list_a_tensor_that_no_shard_has(folder):
    relist(folder, "lm_head.weight", THIRD)
    return f'"lm_head.weight" is missing: the index puts it in {THIRD}', ["lm_head.weight"]


@pytest.mark.parametrize(
    "damage",
    [
        remove_a_shard,
        leave_a_dangling_link,
        truncate_a_shard,
        truncate_a_shards_header,
        leave_an_lfs_pointer,
        list_a_tensor_that_no_shard_has,
    ],
)
def test_missing_data_is_refused_and_the_rest_can_be_saved(stfs, sharded, parts, tmp_path, damage):
    words, lost = damage(sharded)
    names = files.names(sharded)
    for options in ([], ["repair"]):
        refusal = stfs.refusal(sharded, *options)
        assert refusal.code == 3
        assert words in refusal.message

    mnt = stfs.mount(sharded, "repair", f"output={tmp_path / 'rest'}")
    assert [line.split("lost: ")[1] for line in mnt.log.splitlines() if "lost: " in line] == lost
    mnt.umount()
    rest = shards.merged(parts)
    rest.tensors = {name: tensor for name, tensor in rest.tensors.items() if name not in lost}
    assert shards.load(tmp_path / "rest") == rest
    assert shards.read_index(tmp_path / "rest")["metadata"]["total_size"] == len(rest.data())
    assert files.names(sharded) == names


def test_every_missing_shard_is_named(stfs, sharded):
    (sharded / FIRST).unlink()
    (sharded / THIRD).unlink()
    message = stfs.refusal(sharded).message
    assert [name in message for name in (FIRST, SECOND, THIRD)] == [True, False, True]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{\n"weight_map": {\n<<<<<<< HEAD\n=======\n>>>>>>> main\n}}', "(<<<<<<<) at line 3"),
        ("<<<<<<< HEAD\n{}\n=======\n{}\n>>>>>>> main\n", "(<<<<<<<) at line 1"),
        ('{"weight_map": {"a": "x",}}', "trailing comma"),
        ('{"weight_map": {"a": "x', "the text ends"),
        ('{\n// mine\n"weight_map": {}}', "found a comment at line 2"),
        ('{"weight_map": {"a": 1}}', "expected a string"),
        ('{"weight_map": {"a": "x", "a": "y"}}', 'the tensor "a" in two shards'),
        ('{"metadata": {}}', 'no "weight_map"'),
        ("version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_unreadable_index_is_refused_by_name(stfs, sharded, text, words):
    (sharded / INDEX).write_text(text)
    refusal = stfs.refusal(sharded)
    assert refusal.code == 3
    assert INDEX in refusal.message
    assert words in refusal.message
