"""Finding the model in a folder, and following its index."""

import hashlib
import os
import resource

import pytest

from support import files, reference, shards
from support.models import Model, Tensor
from support.shards import INDEX


@pytest.mark.parametrize("entry", [".", INDEX])
def test_folder_or_index_mounts_as_one_directory(stfs, sharded, parts, entry):
    before = shards.identities(sharded)
    mnt = stfs.mount(sharded / entry)
    assert mnt.read() == shards.merged(parts)
    assert mnt.log == ""
    mnt.umount()
    assert shards.changed_since(before, sharded) == set()


def test_index_is_known_by_content(stfs, sharded, parts):
    index = (sharded / INDEX).rename(sharded / "weights")
    assert stfs.mount(index).read() == shards.merged(parts)


def test_folder_with_a_single_model_file(stfs, folder, model):
    source = model.write(folder / "anything.safetensors")
    (folder / "config.json").write_text("{}")
    (folder / "._anything.safetensors").write_bytes(b"left by macOS")
    mnt = stfs.mount(folder)
    mnt.sh("rm step.*")
    mnt.umount()
    del model["step"]
    assert reference.load(source) == model


def test_only_files_that_the_index_names_are_used(stfs, sharded, parts, model):
    model.write(sharded / shards.name(1, count=2))
    model.write(sharded / "consolidated.safetensors")
    before = shards.identities(sharded)
    mnt = stfs.mount(sharded)
    assert mnt.read() == shards.merged(parts)
    mnt.sh("rm norm.weight.*")
    mnt.umount("-oaccept=sharing")
    assert shards.changed_since(before, sharded) == {shards.name(3), INDEX}


@pytest.mark.parametrize(
    "candidates",
    [
        ["model.bf16.safetensors", "model.fp16.safetensors"],
        ["one.safetensors", "other.safetensors"],
        ["unet/diffusion_pytorch_model.safetensors", "vae/diffusion_pytorch_model.safetensors"],
        ["only/model.safetensors"],
    ],
)
def test_ambiguous_folder_lists_its_candidates(stfs, folder, model, candidates):
    for candidate in candidates:
        (folder / candidate).parent.mkdir(exist_ok=True)
        model.write(folder / candidate)
    refusal = stfs.refusal(folder)
    assert refusal.code == 3
    assert [name for name in candidates if name not in refusal.message] == []


def test_pipeline_with_a_file_at_its_top_is_ambiguous(stfs, folder, model):
    (folder / "model_index.json").write_text("{}")
    (folder / "unet").mkdir()
    model.write(folder / "all-in-one.safetensors")
    shards.write(folder / "unet", shards.sample())
    assert f"all-in-one.safetensors, unet/{INDEX}" in stfs.refusal(folder).message


@pytest.mark.parametrize(
    "variant_index", ["fp16.safetensors.index.json", "model.safetensors.index.fp16.json"]
)
def test_of_two_sharded_variants_the_plain_one_counts(stfs, sharded, parts, model, variant_index):
    shards.write(sharded, {"model.fp16-00001-of-00001.safetensors": model}, variant_index)
    mnt = stfs.mount(sharded)
    assert mnt.read() == shards.merged(parts)
    assert variant_index in mnt.log
    assert stfs.mount(sharded / variant_index).read() == model


def test_folder_with_only_a_variants_index(stfs, folder, parts):
    shards.write(folder, parts, "model.safetensors.index.fp16.json")
    assert stfs.mount(folder).read() == shards.merged(parts)


def test_folder_without_a_model(stfs, folder):
    (folder / "config.json").write_text("{}")
    refusal = stfs.refusal(folder)
    assert refusal.code == 3
    assert "holds no model" in refusal.message


def test_folder_with_one_shard_of_many_and_no_index(stfs, folder, parts):
    parts[shards.name(1)].write(folder / shards.name(1))
    refusal = stfs.refusal(folder)
    assert refusal.code == 3
    assert "index is missing" in refusal.message


@pytest.fixture
def snapshot(tmp_path, sharded):
    """`sharded` as the Hugging Face cache keeps it."""
    repository = tmp_path / "hub" / "models--someone--tiny"
    snapshot = repository / "snapshots" / ("c" * 40)
    snapshot.mkdir(parents=True)
    (repository / "blobs").mkdir()
    (sharded / "config.json").write_text("{}")
    for path in list(sharded.iterdir()):
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
        path.rename(repository / "blobs" / digest)
        (snapshot / path.name).symlink_to(f"../../blobs/{digest}")
    return snapshot


@pytest.mark.parametrize("entry", [".", INDEX])
def test_snapshot_mounts_read_only(stfs, snapshot, parts, entry):
    mnt = stfs.mount(snapshot / entry)
    assert "Hugging Face cache" in mnt.log
    assert "output=" in mnt.log
    assert mnt.read() == shards.merged(parts)
    with pytest.raises(OSError, match="Read-only"):
        (mnt / "norm.weight.bin").unlink()


def test_copied_index_does_not_make_cached_shards_writable(stfs, snapshot):
    shards.write_index(snapshot / "copy", shards.read_index(snapshot)).rename(snapshot / INDEX)
    assert "mounting read-only" in stfs.mount(snapshot).log


def test_snapshot_is_edited_into_a_folder_of_real_files(stfs, snapshot, parts, tmp_path):
    blobs, output = snapshot.parent.parent / "blobs", tmp_path / "mine"
    before = shards.identities(blobs)
    mnt = stfs.mount(snapshot, f"output={output}")
    mnt.sh("rm norm.weight.*")
    mnt.umount()
    del parts[shards.name(3)]["norm.weight"]
    assert shards.load_parts(output) == parts
    assert files.names(output) == files.names(snapshot)
    assert not any(path.is_symlink() for path in output.iterdir())
    assert shards.changed_since(before, blobs) == set()


def test_symlinked_shards_stay_symlinks(stfs, sharded, parts, tmp_path):
    links = tmp_path / "links"
    links.mkdir()
    for path in sharded.iterdir():
        (links / path.name).symlink_to(path)
    mnt = stfs.mount(links)
    mnt.sh("rm norm.weight.* embed.weight.*")
    mnt.umount("-oaccept=sharing")
    del parts[shards.name(1)]["embed.weight"], parts[shards.name(3)]["norm.weight"]
    assert shards.load_parts(sharded) == parts
    assert files.names(links) == files.names(sharded) == [*parts, INDEX]
    assert all(path.is_symlink() for path in links.iterdir())


def test_lone_shard_warns_only_when_writable(stfs, sharded, parts):
    assert stfs.mount(sharded / shards.name(2), "ro").log == ""
    mnt = stfs.mount(sharded / shards.name(2))
    assert INDEX in mnt.log
    assert "stale" in mnt.log
    assert mnt.read() == parts[shards.name(2)]


@pytest.mark.parametrize(("first", "second"), [(".", shards.name(2)), (shards.name(2), ".")])
def test_a_shard_and_its_folder_have_one_writer(stfs, sharded, first, second):
    stfs.mount(sharded / first)
    assert stfs.refusal(sharded / second).code == 4


@pytest.mark.parametrize(
    "name", ["../out.safetensors", "{root}/out.safetensors", "..", "a/../..", "a//b", ""]
)
def test_shard_name_cannot_lead_out_of_the_folder(stfs, folder, model, tmp_path, name):
    model.write(tmp_path / "out.safetensors")
    index = shards.make_index({name.format(root=tmp_path): model})
    refusal = stfs.refusal(shards.write_index(folder / INDEX, index), "repair")
    assert refusal.code == 3
    assert "not a file in the index's own folder" in refusal.message


def many_parts(count):
    return {
        shards.name(number, count): Model({f"w.{number}": Tensor.random("U8", [8], seed=number)})
        for number in range(1, count + 1)
    }


@pytest.mark.slow
def test_hundreds_of_shards_under_a_low_soft_limit(stfs, folder):
    assert resource.getrlimit(resource.RLIMIT_NOFILE)[1] >= 1024, "the hard limit is too low"
    parts = many_parts(300)
    shards.write(folder, parts)
    mnt = stfs.mount(folder, through=["prlimit", "--nofile=256:"])
    (mnt / "__metadata__.json").write_text('{"in": "all"}')
    mnt.commit()
    for part in parts.values():
        part.metadata["in"] = "all"
    assert mnt.read() == shards.merged(parts)
    mnt.umount()
    assert shards.load_parts(folder) == parts
    assert len(os.listdir(folder)) == 301


def test_more_shards_than_the_hard_limit_names_the_way_out(stfs, folder):
    shards.write(folder, many_parts(80))
    assert "ulimit -n" in stfs.sh('prlimit --nofile=64:64 stfs check "$1"', folder, code=3).output


@pytest.mark.parametrize("to_output", [False, True])
def test_shards_in_a_subfolder(stfs, folder, parts, tmp_path, to_output):
    parts = {f"weights/f32/{name}": part for name, part in parts.items()}
    (folder / "weights/f32").mkdir(parents=True)
    shards.write(folder, parts)
    saved = tmp_path / "out" if to_output else folder
    mnt = stfs.mount(folder, *([f"output={saved}"] if to_output else []))
    mnt.sh("rm layers.2.* norm.weight.*")
    del (
        parts[f"weights/f32/{shards.name(2)}"],
        parts[f"weights/f32/{shards.name(3)}"]["norm.weight"],
    )
    assert shards.load_parts(mnt / ".as/model") == parts
    assert files.names(mnt / ".as/model") == [INDEX, "weights"]
    mnt.umount()
    assert shards.load_parts(saved) == parts
    assert files.names(saved / "weights/f32") == [shards.name(1), shards.name(3)]


def test_a_subfolder_of_shards_cannot_lead_out(stfs, folder, model, tmp_path):
    (folder / "weights").symlink_to(tmp_path)
    shards.write(folder, {"weights/out.safetensors": model})
    assert "symlink leads out" in stfs.refusal(folder, "repair").message
