"""`stfs ls` and .as/summary.txt."""

import json
import math
import random

import numpy as np
import pytest
from listing.reading import floats, table, unfold

from support import pipelines, shards
from support.models import DTYPE_BITS, Model, Tensor
from support.processes import is_mounted

TABLE = """\
NAME                                DTYPE  SHAPE    TENSORS  PARAMETERS    BYTES
embed.weight                        F32    [10, 4]        1          40    160 B
model.layers.{0..11}.mlp.up.weight  F32    [8, 4]        12         384  1.5 KiB
model.layers.{0..11}.norm.weight    F32    [4]           12          48    192 B
total                                                    25         472  1.8 KiB
"""


def listed(stfs, *arguments, code=0):
    return json.loads(stfs.run("ls", "--json", *arguments, code=code).stdout)


def names(stfs, *arguments):
    return sorted(tensor["name"] for tensor in listed(stfs, *arguments)["tensors"])


def test_the_table(stfs, source):
    assert stfs.run("ls", source).stdout == stfs.run("ls", "--fold", source).stdout == TABLE


def test_unfolded_rows_are_in_the_order_of_their_numbers(stfs, source):
    rows = table(stfs.run("ls", "--no-fold", source, "*.norm.*").stdout)
    assert [row[0] for row in rows[:-1]] == unfold("model.layers.{0..11}.norm.weight")


def test_json_for_every_dtype(stfs, folder):
    shapes = [[], [0, 3], [4], [2, 2, 3]]
    tensors = {
        f"{dtype}.{number}": Tensor.random(dtype, shape)
        for dtype, bits in DTYPE_BITS.items()
        for number, shape in enumerate(shapes)
        if shape or bits >= 8
    }
    report = listed(stfs, Model(tensors).write(folder / "all.safetensors"))
    assert report["tensors"] == [
        {
            "name": name,
            "dtype": tensor.dtype,
            "shape": tensor.shape,
            "parameters": math.prod(tensor.shape),
            "bytes": len(tensor.data),
        }
        for name, tensor in tensors.items()
    ]
    assert report["total"]["bytes"] == sum(len(tensor.data) for tensor in tensors.values())
    assert "leave out 6 tensors" in stfs.run("ls", "--stats", folder).stderr


@pytest.mark.parametrize(
    "folded",
    [
        "h.{0..60}.experts.{0..7}.w",
        "h.{0..4,6..9,20}.w",
        "h.{1..31..2}.w",
        "t{008..120}",
        "lora_blocks_{0..2}_to_k",
        "{0..1}",
    ],
)
def test_what_takes_one_row(stfs, folder, folded):
    model = Model({name: Tensor.of_bytes(b"x") for name in sorted(unfold(folded))})
    rows = table(stfs.run("ls", model.write(folder / "m.safetensors")).stdout)
    assert [row[0] for row in rows] == [folded, "total"]


@pytest.mark.parametrize("seed", range(20))
def test_folded_rows_spell_exactly_the_tensors(stfs, folder, seed):
    generator = random.Random(seed)
    patterns = ["h.%s.w", "h.%s.e.%s.w", "ln_%s", "%s/%s_%sx", "9" * 25 + ".%s", "%s." * 10]
    pool = [*map(str, range(generator.choice([3, 12, 120]))), "00", "01", "02", "099", "100"]
    sizes = {}
    for pattern in generator.choices(patterns, k=generator.choice([10, 600])):
        name = pattern % tuple(generator.choices(pool, k=pattern.count("%s")))
        sizes[name] = generator.choice([1, 1, 1, 2])
    model = Model({name: Tensor.of_bytes(bytes(size)) for name, size in sizes.items()})
    spelled = []
    for name, _, shape, count, parameters, _ in table(
        stfs.run("ls", model.write(folder / "m.safetensors")).stdout
    )[:-1]:
        (size,) = json.loads(shape)
        assert (len(unfold(name)), int(parameters)) == (int(count), int(count) * size)
        spelled += [(one, size) for one in unfold(name)]
    assert sorted(spelled) == sorted(sizes.items())


def test_depth(stfs, source):
    rows = table(stfs.run("ls", "--depth", "3", source).stdout)
    assert rows[1] == ["model.layers.{0..11}", "F32", "24", "432", "1.7 KiB"]
    report = listed(stfs, "--depth=1", source)
    assert report["groups"] == [
        {"name": "embed", "tensors": 1, "parameters": 40, "bytes": 160},
        {"name": "model", "tensors": 24, "parameters": 432, "bytes": 1728},
    ]
    assert len(report["tensors"]) == 25


def test_stats_of_a_row_cover_all_its_tensors(stfs, folder):
    parts = [[np.nan] * 4, [0, 0, 1, np.inf], [100, 101, 102, -3], [np.nan, 0, 7, 7]]
    model = Model({f"w.{number}": floats(part) for number, part in enumerate(parts)})
    source = model.write(folder / "m.safetensors")
    finite = np.array(parts)[np.isfinite(parts)]
    row = table(stfs.run("ls", "--stats", source).stdout)[0]
    assert row[-5:] == ["-3", "102", f"{finite.std():.4g}", "18.8%", "37.5%"]
    report = listed(stfs, "--stats", source)
    assert report["tensors"][0]["stats"]["min"] is None
    measures = {"mean": finite.mean(), "std": finite.std(), "l2": np.linalg.norm(finite)}
    counts = {"count": 16, "min": -3, "max": 102, "zeros": 3, "nan": 5, "inf": 1}
    assert report["total"]["stats"] == pytest.approx(measures | counts)


def test_one_nan_does_not_round_away(stfs, folder):
    source = Model({"w": floats([np.nan] + [0] * 9999)}).write(folder / "m.safetensors")
    assert table(stfs.run("ls", "--stats", source).stdout)[0][-2:] == [">99.9%", "<0.1%"]


def test_globs_and_paths(stfs, source, mnt):
    chosen = names(stfs, source, "*.1?.*", "embed.*", "--except", "*.mlp.*")
    assert chosen == ["embed.weight", *unfold("model.layers.{10..11}.norm.weight")]
    for path in ("embed.weight.bin", ".as/npy/embed.weight.npy"):
        assert names(stfs, mnt, mnt / path) == ["embed.weight"]
        assert "embed.weight" not in names(stfs, mnt, "--except", mnt / path)


@pytest.mark.parametrize(
    "words",
    ["absent", "--except absent", "--depth 0", "--depth x", "--fold --json", "--fold --no-fold"],
)
def test_refusals(stfs, source, words):
    assert stfs.run("ls", source, *words.split(), code=2).stdout == ""


def test_a_mount_and_its_summary_follow_the_edits(stfs, mnt):
    summary = mnt / ".as/summary.txt"
    assert summary.read_text() == TABLE
    mnt.sh("rm model.layers.5.*; ln -s embed.weight.bin head.weight.bin")
    assert summary.read_text() == stfs.run("ls", mnt).stdout
    assert "{0..4,6..11}" in summary.read_text()
    assert summary.read_text().endswith("tied      head.weight -> embed.weight\n")
    assert listed(stfs, mnt, "head.*")["ties"] == [
        {"name": "head.weight", "tensor": "embed.weight"}
    ]
    mnt.sh("echo '{' > embed.weight.json")
    assert "embed.weight" in summary.read_text()
    assert str(summary) in stfs.run("ls", mnt, code=3).stderr


@pytest.mark.parametrize("is_sharded", [False, True])
def test_a_mount_with_problems_is_refused_in_words(stfs, source, tmp_path, is_sharded):
    if is_sharded:
        (tmp_path / "shards").mkdir()
        source = shards.write(tmp_path / "shards", shards.sample())
    mnt = stfs.mount(source)
    mnt.sh("truncate -s 3 embed.weight.bin")
    for words in (["ls"], ["check"], ["diff", source]):
        assert "do not make a valid model yet" in stfs.run(*words, mnt, code=3).stderr


def test_an_incomplete_model_is_listed_by_its_header_but_not_as_whole(stfs, source):
    def listed(*flags, code):
        done = stfs.run("ls", "--json", *flags, source, code=code)
        return {each["name"]: each for each in json.loads(done.stdout)["tensors"]}, done.stderr

    whole, _ = listed(code=0)
    source.write_bytes(source.read_bytes()[:-4])
    tensors, notices = listed(code=1)
    assert "1 tensor whose data is missing" in notices
    (lost,) = [name for name in tensors if tensors[name].pop("missing", False)]
    assert tensors == whole
    assert listed("--stats", code=1)[0][lost]["stats"] is None
    assert stfs.run("ls", source, lost, code=1).stdout.count(lost) == 1


def test_odd_names_stay_text(stfs, folder):
    odd = ["a\x1b[2J\n", "é" * 100_000, "ünï", ""]
    source = Model(dict.fromkeys(odd, Tensor.of_bytes(b"x"))).write(folder / "m.safetensors")
    text = stfs.run("ls", source).stdout
    assert "\x1b" not in text
    assert "... (200000 bytes)" in text
    assert len({len(line) for line in text.splitlines() if "é" not in line}) == 1
    assert names(stfs, source) == sorted(odd)


def test_a_model_named_ls_still_mounts(stfs, source, tmp_path):
    source.rename(tmp_path / "ls")
    point = stfs.mountpoint()
    stfs.run("mount", "ls", point)
    assert is_mounted(point)
    assert stfs.run("ls", point).stdout == stfs.run("ls", "ls").stdout == TABLE
    stfs.run("umount", point)


def test_a_pipeline_sums_by_component(stfs, tmp_path):
    pipeline = pipelines.write(tmp_path / "pipeline")
    rows = table(stfs.run("ls", "--depth", "1", pipeline).stdout)
    assert [row[0] for row in rows[:4]] == [*pipelines.sample(), "total"]
    mnt = stfs.mount(pipeline)
    shown = stfs.run("ls", pipeline).stdout
    assert shown.endswith("unet/out.w -> unet/mid.w\n")
    assert (mnt / ".as/summary.txt").read_text() == stfs.run("ls", mnt).stdout == shown
