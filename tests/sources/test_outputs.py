"""Merging and resharding with `output=` and `shard_size=`."""

import pytest

from support import files, reference, shards
from support.models import Model, Tensor
from support.shards import INDEX


@pytest.fixture
def output(tmp_path):
    return tmp_path / "output"


def test_shards_merge_into_one_file(stfs, sharded, parts, tmp_path):
    before = shards.identities(sharded)
    output = tmp_path / "merged.safetensors"
    stfs.mount(sharded, f"output={output}").umount()
    assert reference.load(output) == shards.merged(parts)
    assert shards.changed_since(before, sharded) == set()


def test_merging_keeps_each_shards_own_keys_and_reports_a_conflict(stfs, folder, parts, tmp_path):
    parts[shards.name(1)].metadata["differs"] = "first"
    parts[shards.name(3)].metadata |= {"differs": "third", "own": "x"}
    output = tmp_path / "merged.safetensors"
    result = stfs.mount(shards.write(folder, parts), f"output={output}").umount()
    assert reference.load(output).metadata == {"format": "pt", "differs": "first", "own": "x"}
    assert '"differs"' in result.output


def test_folder_output_keeps_the_shards(stfs, sharded, output):
    stfs.mount(sharded, f"output={output}").umount()
    stfs.sh('diff -r "$1" "$2"', sharded, output)


@pytest.mark.parametrize(
    ("size", "counts"), [("64", [4, 3]), ("47", [2, 2, 2, 1]), ("1", [1] * 7), ("0.1K", [6, 1])]
)
def test_resharding_fills_each_shard_in_turn(stfs, sharded, parts, output, size, counts):
    stfs.mount(sharded, f"output={output}", f"shard_size={size}").umount()
    written = shards.load_parts(output)
    names = [shards.name(number + 1, len(counts)) for number in range(len(counts))]
    assert files.names(output) == [*names, INDEX]
    assert [len(part.tensors) for part in written.values()] == counts
    assert shards.merged(written) == shards.merged(parts)


def test_one_shard_needs_no_index(stfs, sharded, parts, output):
    stfs.mount(sharded, f"output={output}", "shard_size=5G").umount()
    assert files.names(output) == ["model.safetensors"]
    assert reference.load(output / "model.safetensors") == shards.merged(parts)


def test_one_file_is_sharded_with_totals(stfs, source, model, output):
    stfs.mount(source, f"output={output}", "shard_size=1K").umount()
    assert shards.load(output) == model
    totals = shards.read_index(output)["metadata"]
    assert totals == {"total_parameters": 8037, "total_size": len(model.data())}


def test_diffusers_names_stay(stfs, folder, model, output):
    model.write(folder / "diffusion_pytorch_model.safetensors")
    stfs.mount(folder, f"output={output}", "shard_size=1K").umount()
    assert shards.load(output, "diffusion_pytorch_model.safetensors.index.json") == model


def test_later_commits_change_the_output_in_place(stfs, sharded, parts, output):
    mnt = stfs.mount(sharded, f"output={output}", "shard_size=64")
    mnt.commit()
    before = shards.identities(output)
    mnt.sh("rm norm.*")
    mnt.umount()
    assert shards.changed_since(before, output) == {shards.name(2, count=2), INDEX}
    model = shards.merged(parts)
    assert shards.load(sharded) == model
    del model["norm.weight"]
    assert shards.load(output) == model


def test_folder_output_gets_companions_but_no_other_weights(stfs, sharded, parts, output):
    companions = ["config.json", "tokenizer.json", "tokenizer.model", "merges.txt", "modeling.py"]
    others = ["pytorch_model.bin", "pytorch_model.bin.index.json", "m.gguf", ".gitattributes"]
    others += ["pytorch_model.bin.index.fp16.json"]
    for name in companions + others:
        (sharded / name).write_text(name)
    stfs.mount(sharded, f"output={output}").umount()
    assert files.names(output) == sorted([*parts, INDEX, *companions])
    assert [(output / name).read_text() for name in companions] == companions


def test_neighbours_of_a_loose_file_are_not_companions(stfs, folder, output):
    source = Model({"w": Tensor.of_bytes(b"w")}).write(folder / "download.safetensors")
    (folder / "tax-return.pdf").write_text("private")
    stfs.mount(source, f"output={output}").umount()
    assert files.names(output) == ["model.safetensors"]


def test_existing_folder_is_refused(stfs, sharded, output):
    output.mkdir()
    (output / "notes").write_text("precious")
    refusal = stfs.refusal(sharded, f"output={output}")
    assert refusal.code == 4
    assert "exists" in refusal.message


@pytest.mark.parametrize(
    "options",
    [["shard_size=1G"], ["shard_size=1G", "output=a.safetensors"], ["shard_size=big", "output=a"]],
)
def test_shard_size_needs_a_size_and_a_folder_output(stfs, sharded, options):
    result = stfs.run(sharded, stfs.mountpoint(), "-o", ",".join(options), code=2)
    assert "size" in result.output
