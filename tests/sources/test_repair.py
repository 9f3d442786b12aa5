"""What -o repair rebuilds, and what it refuses to save."""

import json
import os
import random
import struct

import pytest

from support import files, models, reference, shards
from support.models import Model, Tensor
from support.shards import INDEX

FIRST, SECOND, THIRD = map(shards.name, (1, 2, 3))
ENTRY = '"w":{"dtype":"U8","shape":[4],"data_offsets":[%d,%d]}'


def make_stale(folder, **more):
    names = [*shards.read_index(folder)["weight_map"], *more]
    index = {
        "metadata": {"total_size": 1, "total_parameters": 999, "note": "kept"},
        "weight_map": dict.fromkeys(names, shards.name(1, 5)),
    }
    shards.write_index(folder / INDEX, index)


def test_stale_index_is_rebuilt_in_place(stfs, sharded, parts):
    make_stale(sharded, absent=None)
    before, stale = shards.identities(sharded), (sharded / INDEX).read_bytes()
    report = stfs.run("check", sharded, code=1).output
    assert "is stale" in report
    assert 'lists 1 tensor that these shards lack, such as "absent"' in report
    stfs.run("convert", sharded, "refused", code=3)

    stfs.mount(sharded, "repair").umount()
    assert shards.load_parts(sharded) == parts
    totals = {"total_size": 7 * 16, "total_parameters": 7 * 4, "note": "kept"}
    assert shards.read_index(sharded)["metadata"] == totals
    assert shards.changed_since(before, sharded) == {INDEX, f"{INDEX}.damaged"}
    assert (sharded / f"{INDEX}.damaged").read_bytes() == stale


def test_older_set_does_not_stand_in_for_an_unfinished_download(stfs, sharded, parts):
    index = shards.read_index(sharded)
    index["weight_map"] = {"new": shards.name(1, 2), "newer": shards.name(2, 2)}
    shards.write_index(sharded / INDEX, index)
    Model({"new": Tensor.of_bytes(b"1")}).write(sharded / shards.name(1, 2))
    message = stfs.refusal(sharded, "repair").message
    assert f"a complete set of shards, such as {FIRST}" in message
    assert "is incomplete" in message


def test_missing_index_is_rebuilt_in_place(stfs, sharded, parts):
    (sharded / INDEX).unlink()
    before = shards.identities(sharded)
    assert "-o repair to rebuild it" in stfs.refusal(sharded).message
    stfs.mount(sharded, "repair").umount()
    assert shards.load_parts(sharded) == parts
    assert shards.changed_since(before, sharded) == {INDEX}


def test_missing_index_is_rebuilt_for_an_output_alone(stfs, sharded, parts, tmp_path):
    (sharded / INDEX).unlink()
    before = shards.identities(sharded)
    assert stfs.mount(sharded, "repair", "ro").read() == shards.merged(parts)
    mnt = stfs.mount(sharded, "repair", f"output={tmp_path / 'out'}")
    mnt.sh("rm norm.weight.*")
    mnt.umount()
    del parts[THIRD]["norm.weight"]
    assert shards.load_parts(tmp_path / "out") == parts
    assert shards.read_index(tmp_path / "out")["metadata"]["total_parameters"] == 6 * 4
    assert not shards.changed_since(before, sharded)


@pytest.mark.parametrize(
    ("pattern", "numbers", "index"),
    [
        ("model-{:05}-of-00002.safetensors", (0, 1, 2), INDEX),
        ("model.safetensors-{:05}-of-00003.safetensors", (1, 2, 3), INDEX),
        ("model.fp16-{}-of-3.safetensors", (1, 2, 3), "model.safetensors.index.fp16.json"),
        ("model-{}-of-3.fp16.safetensors", (1, 2, 3), "model.safetensors.index.fp16.json"),
        ("best-of-3.1-{}-of-3.safetensors", (1, 2, 3), "best-of-3.1.safetensors.index.json"),
    ],
)
def test_rebuilt_index_has_the_name_that_loaders_seek(stfs, folder, parts, pattern, numbers, index):
    named = dict(zip(map(pattern.format, numbers), parts.values(), strict=True))
    for name, part in named.items():
        part.write(folder / name)
    stfs.mount(folder, "repair").umount()
    assert shards.load_parts(folder, index) == named


def test_only_a_whole_set_gets_an_index(stfs, tmp_path):
    generator = random.Random(5)
    for case in range(12):
        total = generator.randint(2, 12)
        gap = generator.randint(1, total) if case % 2 else None
        folder = tmp_path / f"set{case}"
        folder.mkdir()
        for number in set(range(1, total + 1)) - {gap}:
            shard = Model({f"t{number}": Tensor.of_bytes(b"x")})
            shard.write(folder / f"model-{number}-of-{total}.safetensors")
        output = tmp_path / f"{case}.safetensors"
        stfs.run("convert", folder, output, "-o", "repair", code=3 if gap else 0)
        assert not output.exists() if gap else len(reference.load(output).tensors) == total


def add_twin(folder, name, shard, tensor):
    part = reference.load(folder / shard)
    part[name] = tensor
    part.write(folder / shard)


def test_shards_that_disagree_get_no_index(stfs, sharded):
    (sharded / INDEX).unlink()
    add_twin(sharded, "embed.weight", THIRD, Tensor.random("F32", [4], seed="another rank"))
    assert "no index says which counts" in stfs.refusal(sharded, "repair").message
    assert files.names(sharded) == [FIRST, SECOND, THIRD]


def test_shards_that_agree_on_a_twin_get_an_index(stfs, sharded, parts):
    (sharded / INDEX).unlink()
    add_twin(sharded, "embed.weight", THIRD, parts[FIRST]["embed.weight"])
    stfs.mount(sharded, "repair").umount()
    assert shards.load_parts(sharded) == parts


@pytest.mark.parametrize(
    ("shard", "same", "warns"), [(THIRD, False, True), (THIRD, True, False), (FIRST, False, False)]
)
def test_copy_that_transformers_would_load_is_named(stfs, sharded, parts, shard, same, warns):
    twin = parts[SECOND]["layers.2.bias"] if same else Tensor.random("F32", [4], seed="twin")
    add_twin(sharded, "layers.2.bias", shard, twin)
    said = stfs.run("convert", sharded, "out", "-o", "repair").output
    assert ("transformers would load another copy of 1 tensor" in said) == warns
    assert shards.load_parts(stfs.root / "out") == parts


@pytest.mark.parametrize(("second", "data"), [((0, 4), b"same"), ((4, 8), b"samesame")])
def test_identical_twins_in_a_header_become_one(stfs, folder, second, data):
    header = f"{{{ENTRY % (0, 4)},{ENTRY % second}}}"
    source = models.write_raw(folder / "m.safetensors", header, data)
    stfs.mount(source, "repair").umount()
    assert reference.load(source) == Model({"w": Tensor.of_bytes(b"same")})
    assert source.read_bytes().count(b'"w"') == 1


def test_identical_twins_are_read_only_without_repair(stfs, folder):
    header = f"{{{ENTRY % (0, 4)},{ENTRY % (0, 4)}}}"
    source = models.write_raw(folder / "m.safetensors", header, b"same")
    assert "-o repair" in stfs.run("check", source, code=1).output
    mnt = stfs.mount(source)
    assert (mnt / "w.bin").read_bytes() == b"same"
    with pytest.raises(OSError, match="Read-only"):
        (mnt / "w.bin").write_bytes(b"edit")


def cut_off_every_tensor(folder):
    path = Model({"w": Tensor.of_bytes(b"data"), "empty": Tensor.of_bytes(b"")}).write(folder / "m")
    os.truncate(path, path.stat().st_size - 1)
    return path


def list_no_tensor(folder):
    return models.write_raw(folder / "m", {}, b"the weights")


def lose_every_shard(folder):
    return shards.write_index(folder / INDEX, {"weight_map": {"w": FIRST}})


@pytest.mark.parametrize("damage", [cut_off_every_tensor, list_no_tensor, lose_every_shard])
def test_empty_model_is_neither_saved_nor_advised(stfs, folder, damage):
    source = damage(folder)
    for command in ("convert", "unpack"):
        said = stfs.run(command, source, "out", "-o", "repair", code=3).output
        assert "no complete tensor" in said
    assert "repair" not in stfs.run("convert", source, "out", code=3).output
    assert "no complete tensor" in stfs.refusal(source, "repair").message
    verdict = stfs.run("check", source, code=1).stdout.splitlines()[-1]
    assert "no complete tensor" in verdict
    assert not (stfs.root / "out").exists()


def with_dtype(folder, dtype):
    header = {"w": {"dtype": dtype, "shape": [1], "data_offsets": [0, 4]}}
    return models.write_raw(folder / "m.safetensors", header, b"dataextra")


@pytest.mark.parametrize("dtype", ["float32", "f32", "torch.float32", "FP32"])
def test_misspelled_dtype_gets_its_name(stfs, folder, dtype):
    source = with_dtype(folder, dtype)
    assert "stfs convert -o repair" in stfs.refusal(source, "repair").message
    stfs.run("convert", source, "out.safetensors", "-o", "repair")
    assert reference.load(stfs.root / "out.safetensors")["w"] == Tensor("F32", [1], b"data")


@pytest.mark.parametrize(("dtype", "code"), [("", 3), ("<f4", 3), ("float16", 3), ("F5_NEW", 0)])
def test_only_a_dtype_that_may_yet_come_is_saved(stfs, folder, dtype, code):
    stfs.run("convert", with_dtype(folder, dtype), "out.safetensors", "-o", "repair", code=code)
    assert (stfs.root / "out.safetensors").exists() == (code == 0)


@pytest.mark.slow
def test_header_over_the_limit_is_read_for_a_repair(stfs, folder, model):
    header = json.dumps(model.header()).encode().ljust(100_000_008)
    source = folder / "m.safetensors"
    source.write_bytes(struct.pack("<Q", len(header)) + header + model.data())
    assert "repair,shard_size=" in stfs.run("check", source, code=3).output
    stfs.run("convert", source, "out", "-o", "repair,shard_size=1K")
    assert shards.load(stfs.root / "out") == model
    source.unlink()


def test_edits_to_the_output_of_shards_without_an_index_resume(stfs, sharded, parts, tmp_path):
    (sharded / INDEX).unlink()
    options = ("repair", f"output={tmp_path / 'out'}")
    mnt = stfs.mount(sharded, *options)
    stfs.run("commit", mnt)
    mnt.sh("rm norm.weight.*; sync .")
    mnt.kill()
    stfs.run("umount", stfs.mount(sharded, *options))
    del parts[THIRD]["norm.weight"]
    assert shards.load_parts(tmp_path / "out") == parts
