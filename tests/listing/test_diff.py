"""Moves, folding, sorting and the summary of `stfs diff`."""

import json
import random
import shutil

import numpy as np
import pytest
from listing.reading import floats, lines, on_terminal

from support import pipelines, shards
from support.models import Model, Tensor


@pytest.fixture
def diff(stfs, folder):
    def run(before, after, *flags):
        paths = before.write(folder / "a.safetensors"), after.write(folder / "b.safetensors")
        text = stfs.run("diff", *paths, *flags, code=int(before != after)).stdout
        return json.loads(text) if "--json" in flags else lines(text)

    return run


def test_a_renumbering(diff, model):
    after = model.copy()
    for layer in range(6, 12):
        for part in ("mlp.up", "norm"):
            name = f"model.layers.{{}}.{part}.weight"
            after.rename(name.format(layer), name.format(layer - 1))
    assert diff(model, after, "--fold") == [
        "removed model.layers.5.*",
        "moved model.layers.{6..11}.* -> model.layers.{5..10}.*",
        "summary 12 moved, 2 removed, 11 the same",
    ]
    report = diff(model, after, "--json")
    assert report["removed"] == ["model.layers.11.mlp.up.weight", "model.layers.11.norm.weight"]
    assert (len(report["changed"]), len(report["moved"]), report["identical"]) == (12, 12, False)
    labels = [line.split()[0] for line in diff(model, after)]
    assert labels == ["removed"] * 2 + ["moved"] * 12 + ["changed"] * 12 + ["summary"]


def test_what_all_layers_have_alike_moves_only_with_its_whole_layer(diff):
    def stack(weights, biases):
        parts = {"mask": [1] * len(weights), "w": weights, "b": biases}
        return Model(
            {f"h.{n}.{part}": floats([v]) for part, row in parts.items() for n, v in enumerate(row)}
        )

    before = stack([10, 11, 12, 13], [20, 21, 22, 23])
    assert diff(before, stack([10, 12, 13], [20, 22, 23]), "--fold") == [
        "removed h.1.*",
        "moved h.{2..3}.* -> h.{1..2}.*",
        "summary 6 moved, 3 removed, 3 the same",
    ]
    assert diff(before, stack([11, 10, 12, 13], [20, 21, 22, 23]), "--fold") == [
        "moved h.0.w -> h.1.w",
        "moved h.1.w -> h.0.w",
        "summary 2 moved, 10 the same",
    ]


def test_a_new_prefix(diff, model):
    after = Model({f"net.{name}": tensor for name, tensor in model.tensors.items()})
    assert diff(model, after, "--fold") == ["moved * -> net.*", "summary 25 moved, 0 the same"]


@pytest.mark.parametrize("seed", range(15))
def test_every_move_is_found_and_true(diff, seed):
    """The tensors differ only far from their middles, or only in dtype or shape."""
    generator = random.Random(seed)
    kinds = [
        Tensor(dtype, shape, bytes([first]) + bytes(1023))
        for first in range(3)
        for dtype, shape in [("U8", [1024]), ("I8", [1024]), ("U8", [2, 512])]
    ]
    before, after = (
        Model({f"t.{n}": generator.choice(kinds) for n in generator.sample(range(16), 12)})
        for _ in range(2)
    )
    report = diff(before, after, "--json")
    gone = {name: one for name, one in before.tensors.items() if after.tensors.get(name) != one}
    come = {name: one for name, one in after.tensors.items() if before.tensors.get(name) != one}
    for move in report["moved"]:
        assert gone.pop(move["from"]) == come.pop(move["to"])
    assert not any(tensor in come.values() for tensor in gone.values())
    summary = diff(before, after)[-1]
    for word, names in {"added": come.keys() - gone, "removed": gone.keys() - come}.items():
        assert (f" {len(names)} {word}" in summary) == bool(names)


def test_sorting_and_the_worst_of_a_fold(diff):
    errors = {"a": 0.5, "w.0": 0.125, "w.1": 4, "w.2": np.nan, "w.3": 1, "z": 2}
    before = Model({name: floats([1, 1, 1, 1]) for name in errors})
    after = Model({name: floats([1, 1, 1, 1 + error]) for name, error in errors.items()})
    order = ["w.2", "w.1", "z", "w.3", "a", "w.0"]
    assert [one["name"] for one in diff(before, after, "--json", "--sort")["changed"]] == order
    assert [line.split()[1][:-1] for line in diff(before, after, "--sort")[:-1]] == order
    folded = diff(before, after, "--sort", "--fold")
    assert folded[0].endswith("NaN or Inf differs in 1 place")
    assert folded[1].startswith("changed w.{0..1,3}: at worst max abs 4, relative L2 2,")
    assert folded[-1] == "summary 6 changed, 0 the same; the largest error is in w.2"


def test_long_values_are_cut_but_not_in_json(diff):
    before, after = (Model({"w": floats([1])}, {"picture": letter * 500_000}) for letter in "aé")
    text = diff(before, after)
    assert len(text[0]) < 500
    assert text[0].endswith('é"... (1000000 bytes)')
    assert text[1] == "summary 1 the same; 1 metadata entry differs"
    assert diff(before, after, "--json")["metadata"][0]["to"] == "é" * 500_000


def test_equal_models_are_silent_only_in_a_pipe(stfs, source):
    assert stfs.run("diff", source, source).stdout == ""
    assert lines(on_terminal(stfs, "diff", source, source)) == ["summary 25 the same"]


def write_tied_in_index(folder):
    shards.write(folder, shards.sample())
    index = shards.read_index(folder)
    index["metadata"]["head.weight"] = "embed.weight"
    shards.write_index(folder / shards.INDEX, index)


def write_with_private_keys(folder):
    parts = shards.sample()
    parts[shards.name(2)].metadata["own"] = "key"
    shards.write(folder, parts)


def write_with_hash(folder):
    model = shards.merged(shards.sample())
    model.metadata["modelspec.hash_sha256"] = "0x" + "ab" * 32
    model.write(folder / "model.safetensors")


EDITS = [
    "head -c $(stat -c %s $first) /dev/zero > $first",
    "mv $last ${last%.bin}2.bin",
    "ln -s ${first##*/} ${first%.bin}_tied.bin",
    "cp $first ${first%.bin}_copy.bin; cp ${first%.bin}.json ${first%.bin}_copy.json",
    """echo '{"new": "entry"}' > $(dirname $first)/__metadata__.json""",
    "stfs cast . bf16",
]


@pytest.mark.parametrize(
    "write", [write_tied_in_index, write_with_private_keys, write_with_hash, pipelines.write]
)
def test_a_mount_differs_as_the_model_that_it_shows(stfs, folder, write):
    write(folder)
    mnt = stfs.mount(folder)
    names = sorted(str(path) for path in mnt.path.glob("**/*.bin") if ".as" not in path.parts)
    first, last = names[0], names[-1]
    for edit in ["", *EDITS]:
        mnt.sh(f"first={first} last={last}; {edit}")
        for order in (1, -1):
            told, read = (
                stfs.run("diff", "--json", *[folder, side][::order], code=int(bool(edit))).stdout
                for side in (mnt, mnt / ".as/model")
            )
            assert told == read


@pytest.mark.parametrize("flags", [["--fold"], []])
def test_a_pipelines_metadata_is_shown_as_its_files_have_it(stfs, folder, flags):
    before, after = (pipelines.write(folder / name) for name in "ab")
    vae = pipelines.sample()["vae"]
    vae.metadata["note"] = "soft"
    vae.write(after / "vae" / pipelines.WEIGHTS)
    shown = lines(stfs.run("diff", before, after, *flags, code=1).stdout)
    assert shown[0] == 'metadata vae/note: "sharp" -> "soft"'


def test_a_mount_is_compared_without_reading_it(stfs, folder, tmp_path, model):
    source = model.write(folder / "model.safetensors")
    mnt = stfs.mount(source)
    stfs.run("cast", mnt, "f16")
    # LeakSanitizer cannot work in a process that is being traced.
    script = 'ASAN_OPTIONS=detect_leaks=0 strace -e trace=%file -o "$1" stfs diff "$2" "$3"'
    assert "F16" in stfs.sh(script, tmp_path / "trace", source, mnt, code=1).stdout
    assert source.name in (tmp_path / "trace").read_text()
    assert ".as" not in (tmp_path / "trace").read_text()


def test_a_mount_is_compared_with_standard_input(stfs, source):
    mnt = stfs.mount(source)
    stfs.sh('stfs diff "$1" /dev/stdin < "$2"', mnt, source)


def test_a_daemon_does_not_read_its_own_mount(stfs, folder, tmp_path):
    shards.write(folder, shards.sample())
    mnt = stfs.mount(folder)
    links = tmp_path / "links"
    links.mkdir()
    shutil.copy(folder / shards.INDEX, links)
    for shard in folder.glob("*.safetensors"):
        (links / shard.name).symlink_to(mnt / ".as/model" / shard.name)
    script = 'ASAN_OPTIONS=detect_leaks=0 strace -s 99 -e trace=sendto -o "$1" stfs diff "$2" "$3"'
    stfs.sh(script, tmp_path / "trace", links / shards.INDEX, mnt)
    assert " request " in (tmp_path / "trace").read_text()
    assert " diff " not in (tmp_path / "trace").read_text()


@pytest.mark.parametrize("apart", ["--net", "--mount"])
def test_a_mount_is_compared_from_a_container(stfs, folder, model, apart):
    if stfs.sh('unshare "$1" true', apart, code=(0, 1)).returncode:
        pytest.skip("needs the right to make namespaces")
    source = model.write(folder / "model.safetensors")
    other = Model({"other": floats(1)}).write(folder / "other.safetensors")
    mnt = stfs.mount(source)
    # Only the command finds the model at that path.
    hide = 'mount --bind "$1" "$2" && set "$2" "$2" "$3"; ' if apart == "--mount" else ""
    stfs.sh(f"""unshare {apart} sh -ec '{hide}stfs diff "$1" "$3"' sh "$@" """, source, other, mnt)
