"""Which model a folder stands for, what its output is called, and ties that only an index notes."""

import json
import random
import zipfile
from pathlib import Path

import pytest
from stages import frozen

from support import files, reference, shards
from support.models import Model, Tensor
from support.shards import INDEX

SMALL = Model({"a": Tensor.random("F32", [4]), "b": Tensor.random("F32", [4], seed=1)})


def write(path):
    """Weights of the format that the name calls for."""
    if path.suffix != ".bin":
        return SMALL.write(path)
    storage = b"(X\7\0\0\0storagectorch\nFloatStorage\nX\1\0\0\0" + b"0X\3\0\0\0cpuK\1tQ"
    tensor = b"ctorch._utils\n_rebuild_tensor_v2\n(" + storage + b"K\0K\1\x85K\1\x85\x89NtR"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("archive/data.pkl", b"\x80\x02}X\1\0\0\0w" + tensor + b"s.")
        archive.writestr("archive/data/0", bytes(4))
    return path


def chosen(stfs, folder, *options):
    return Path(json.loads(stfs.run("check", "--json", folder, *options).stdout)["path"]).name


@pytest.mark.parametrize(
    "names",
    [
        ["pytorch_model.bin", "value_head.safetensors"],
        ["model.safetensors", "pytorch_model.bin", "projector.safetensors"],
        ["model.safetensors", "model.fp16.safetensors", "adapter_model.safetensors"],
        ["model.fp16.safetensors", "pytorch_model.fp16.bin", "head.safetensors"],
        ["diffusion_pytorch_model.bin", "diffusion_pytorch_model.non_ema.safetensors"],
    ],
)
def test_the_first_name_is_the_one_that_loaders_take(stfs, folder, names):
    for name in names:
        write(folder / name)
    assert chosen(stfs, folder) == names[0]


def test_a_passed_over_file_is_named(stfs, folder):
    write(folder / "pytorch_model.bin")
    write(folder / "value_head.safetensors")
    assert "value_head.safetensors" in stfs.mount(folder).log


def test_a_checkpoint_does_not_hide_an_unfinished_download(stfs, folder):
    write(folder / "pytorch_model.bin")
    write(folder / shards.name(1))
    assert "index is missing" in stfs.run("check", folder, code=3).output


def test_a_variant_is_honoured_or_refused(stfs, folder):
    plain, half = write(folder / "model.safetensors"), write(folder / "model.fp16.safetensors")
    assert chosen(stfs, folder, "-o", "variant=fp16") == half.name
    assert chosen(stfs, half, "-o", "variant=fp16") == half.name
    stfs.run("check", folder, "-o", "variant=bf16", code=2)
    stfs.run("check", plain, "-o", "variant=fp16", code=2)
    stfs.run("diff", plain, folder, "-o", "variant=fp16")
    mnt = stfs.mount(folder, "variant=fp16")
    mnt.sh("rm a.*")
    assert "removed" in stfs.run("status", folder, "-o", "variant=fp16").stdout
    stfs.run("check", mnt, "-o", "variant=fp16")
    stfs.run("check", mnt, "-o", "variant=bf16", code=2)
    assert half.name in stfs.run("status", folder).stderr
    mnt.umount()
    assert list(reference.load(half).tensors) == ["b"]
    assert reference.load(plain) == SMALL


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("model.fp16.safetensors", "", ["model.fp16.safetensors"]),
        ("pytorch_model.fp16.bin", "", ["model.fp16.safetensors"]),
        ("open_clip_model.safetensors", "", ["open_clip_model.safetensors"]),
        (
            "model.fp16.safetensors",
            "shard_size=16",
            [
                "model.fp16-00001-of-00002.safetensors",
                "model.fp16-00002-of-00002.safetensors",
                "model.safetensors.index.fp16.json",
            ],
        ),
    ],
)
def test_an_output_keeps_the_name_and_the_variant(stfs, folder, tmp_path, name, options, expected):
    write(folder / name)
    stfs.run("convert", folder, "out", *(["-o", options] if options else []))
    assert files.names(tmp_path / "out") == expected


def test_an_index_gets_the_name_that_loaders_look_for(stfs, folder, parts, tmp_path):
    shards.write(folder, parts, "model.fp16.safetensors.index.json")
    stfs.run("convert", folder, "out")
    assert shards.load_parts(tmp_path / "out", "model.safetensors.index.fp16.json") == parts


def stage_as_released(stfs, source, target, options, records):
    """Leaves `records` in a stage of format 1, which takes the place of a real one."""
    mnt = stfs.mount(source, *options)
    mnt.sh("rm __metadata__.json")
    mnt.crash()
    journal = files.stage_of(target) / "journal"
    lines = [line.partition(" ")[2] for line in journal.read_text().split("\n")]
    kept = [line for line in lines if line.startswith(("boot ", "model ", "source "))]
    journal.write_text("".join(f"{frozen.line_of(r)}\n" for r in ["stfs-stage 1", *kept, *records]))


@pytest.mark.parametrize("to_output", [False, True])
def test_a_released_stage_resumes_on_the_file_that_it_was_made_for(stfs, folder, to_output):
    write(folder / "pytorch_model.bin")
    head = write(folder / "value_head.safetensors")
    target = folder.parent / "out.safetensors" if to_output else head
    options = [f"output={target}"] if to_output else []
    stage_as_released(stfs, head, target, options, ["remove a.bin"])
    stfs.mount(folder, *options).crash()
    stfs.run("commit", folder, *(f"-o{option}" for option in options))
    assert list(reference.load(target).tensors) == ["b"]
    assert chosen(stfs, folder) == "pytorch_model.bin"


def note_ties(folder, notes):
    index = shards.read_index(folder)
    shards.write_index(folder / INDEX, {**index, "metadata": notes})


def notes_of(folder):
    return shards.read_index(folder)["metadata"]


def test_a_tie_of_the_index_shows_and_follows(stfs, sharded, parts):
    note_ties(sharded, {"head.weight": "embed.weight", "by": "me"})
    before = shards.identities(sharded)
    mnt = stfs.mount(sharded)
    assert (mnt / "head.weight.bin").readlink() == Path("embed.weight.bin")
    assert mnt.read().metadata == {"format": "pt", "head.weight": "embed.weight"}
    mnt.sh("mv embed.weight.bin wte.bin; mv embed.weight.json wte.json")
    mnt.commit()
    assert notes_of(sharded) == {"head.weight": "wte", "by": "me"}
    mnt.sh("rm head.weight.*")
    mnt.umount()
    assert notes_of(sharded) == {"by": "me"}
    assert shards.changed_since(before, sharded) == {shards.name(1), INDEX}


@pytest.mark.parametrize("seed", range(6))
def test_any_ties_leave_the_index_as_sound_json(stfs, sharded, seed):
    chance = random.Random(seed)
    notes = [(f"t{i}", "norm.weight" if chance.random() < 0.8 else [i]) for i in range(4)]
    note_ties(sharded, dict(notes))
    gone = [key for key, value in notes if value == "norm.weight" and chance.random() < 0.7]
    mnt = stfs.mount(sharded)
    for key in gone:
        (mnt / f"{key}.bin").unlink()
    mnt.umount()
    assert list(notes_of(sharded).items()) == [note for note in notes if note[0] not in gone]


def test_one_file_carries_the_tie_with_a_format(stfs, folder, parts, tmp_path):
    for part in parts.values():
        part.metadata.clear()
    shards.write(folder, parts)
    note_ties(folder, {"head.weight": "embed.weight"})
    expected = {"format": "pt", "head.weight": "embed.weight"}
    stfs.run("convert", folder, "one.safetensors")
    assert reference.load(tmp_path / "one.safetensors").metadata == expected
    stfs.run("unpack", folder, "plain")
    assert json.loads((tmp_path / "plain/__metadata__.json").read_text()) == expected
    stfs.run("convert", folder, "split", "-o", "shard_size=50")
    assert notes_of(tmp_path / "split") == {"head.weight": "embed.weight"}


def test_a_first_tie_brings_a_format(stfs, folder):
    mnt = stfs.mount(write(folder / "model.safetensors"))
    mnt.sh("ln -s a.bin c.bin")
    mnt.umount()
    assert reference.load(folder / "model.safetensors").metadata == {"format": "pt", "c": "a"}


def test_a_released_stage_knows_no_tie_of_the_index(stfs, sharded):
    note_ties(sharded, {"head.weight": "embed.weight"})
    stage_as_released(stfs, sharded, sharded / INDEX, [], ["remove embed.weight.bin"])
    for _ in range(2):
        mnt = stfs.mount(sharded)
        assert (mnt.status()["removed"], mnt.problems()) == (["embed.weight"], [])
        mnt.crash()


def test_a_mount_stays_on_its_model_when_the_output_has_another(stfs, folder, model, tmp_path):
    model.write(folder / "model.safetensors")
    (folder / "config.json").write_text("{}")
    mnt = stfs.mount(write(folder / "adapter_model.safetensors"), f"output={tmp_path}/out")
    mnt.sh("rm a.*")
    mnt.commit()
    mnt.sh("mv b.bin c.bin")
    mnt.umount()
    assert list(reference.load(tmp_path / "out/adapter_model.safetensors").tensors) == ["c"]
