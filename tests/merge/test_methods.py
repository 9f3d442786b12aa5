"""Merges of whole models, judged by their formulas in NumPy."""

import json
import os
import random

import numpy as np
import pytest

from support import history, merging
from support.merging import assert_merged, noise, save, staged, wide

LAYOUT = {
    "large": ("BF16", (701, 811)),
    "half": ("F16", (33, 17)),
    "single": ("F32", (1001,)),
    "double": ("F64", (9, 7)),
    "tiny": ("F8_E4M3", (50,)),
    "scalar": ("F32", ()),
    "empty": ("F32", (0, 3)),
}


def variant(seed):
    arrays = {name: noise(*shape, seed=seed, dtype=kind) for name, (kind, shape) in LAYOUT.items()}
    return {**arrays, "steps": np.array([seed, 7])}


OWN, A, B, BASE = map(variant, range(4))


@pytest.fixture
def source(folder):
    for name, arrays in {"a": A, "b": B, "base": BASE}.items():
        save(folder / name / "model.safetensors", arrays)
    return save(folder / "own/model.safetensors", OWN)


@pytest.fixture
def merge(stfs, folder, mnt):
    return lambda words, code=0: stfs.run("merge", mnt, *words.split(), cwd=folder, code=code)


FORMULAS = {
    "a": lambda t, a, b, base: (wide(t) + wide(a)) / 2,
    "a b": lambda t, a, b, base: (wide(t) + wide(a) + wide(b)) / 3,
    "a b --weight 0.25 --weight=.6": lambda t, a, b, base: (
        0.15 * wide(t) + 0.25 * wide(a) + 0.6 * wide(b)
    ),
    "a --method slerp": lambda t, a, b, base: merging.slerp(t, a, 0.5),
    "b --method slerp --weight 0.2": lambda t, a, b, base: merging.slerp(t, b, 0.2),
    "a b --method task_arithmetic": lambda t, a, b, base: wide(a) + wide(b) - wide(t),
    "a b --method task_arithmetic --base base --weight -0.5 --weight 2": lambda t, a, b, base: (
        wide(t) - 0.5 * (wide(a) - wide(base)) + 2 * (wide(b) - wide(base))
    ),
    "a b --method ties --density 0.3": lambda t, a, b, base: merging.ties(
        t, t, [a, b], [1, 1], 0.3
    ),
    "a b --method ties --density 0.8 --base base --weight 2 --weight 0.5": lambda t, a, b, base: (
        merging.ties(t, base, [a, b], [2, 0.5], 0.8)
    ),
    "a b --method ties --density 1": lambda t, a, b, base: merging.ties(t, t, [a, b], [1, 1], 1),
}


@pytest.mark.parametrize("words", FORMULAS)
def test_a_method_gives_its_formula_at_any_offset_and_after_a_kill(stfs, source, mnt, merge, words):
    result = json.loads(merge(f"{words} --json").stdout)
    assert (result["merged"], result["left_alone"], result["must_stay"]) == (list(LAYOUT), 1, [])
    shown = staged(mnt)
    exact = {name: FORMULAS[words](OWN[name], A[name], B[name], BASE[name]) for name in LAYOUT}
    assert_merged(shown, OWN, exact)

    mnt.crash()
    mnt = stfs.mount(source, "direct_io")
    whole, generator = shown["large"].tobytes(), random.Random(words)
    with (mnt / "large.bin").open("rb") as file:
        for _ in range(30):
            at, size = generator.randrange(len(whole)), 3 ** generator.randrange(11)
            assert os.pread(file.fileno(), size, at) == whole[at : at + size]
    mnt.umount()
    assert_merged(merging.load(source), shown, {})
    assert os.listdir(source.parent) == [source.name]


def test_masks_and_unused_infinities_survive(stfs, folder):
    mask = np.array([0, -np.inf, 1], np.float32)
    mnt = stfs.mount(save(folder / "model.safetensors", {"mask": mask}))
    same = save(folder / "same.safetensors", {"mask": mask})
    ruined = save(folder / "ruined.safetensors", {"mask": np.full(3, np.nan, np.float32)})
    for method in (["mean"], ["slerp"], ["task_arithmetic"], ["ties", "--density", "0.5"]):
        stfs.run("merge", mnt, same, "--method", *method)
    stfs.run("merge", mnt, ruined, "--weight", "0")
    assert staged(mnt)["mask"].tolist() == mask.tolist()


def test_merges_stack_on_edits_casts_and_each_other(stfs, mnt, merge):
    edited = noise(1001, seed="edited")
    (mnt / "single.bin").write_bytes(edited.tobytes())
    stfs.run("cast", mnt, "f16", "single")
    merge(f"a --only {mnt.path}/single.bin")
    once = staged(mnt)
    merging.assert_rounded(once["single"], (wide(edited.astype("f2")) + wide(A["single"])) / 2)
    merge("b --except large --except [det]*")
    names = ("half", "single", "scalar")
    assert_merged(
        staged(mnt), once, {name: (wide(once[name]) + wide(B[name])) / 2 for name in names}
    )
    summaries = [step["summary"] for step in history.log(stfs, mnt)["steps"]]
    assert summaries[-2].endswith("a/model.safetensors --weight 0.5 --only single.bin (1 tensor)")
    stfs.run("undo", mnt)
    assert_merged(staged(mnt), once, {})


def test_a_deep_stack_reads_each_level_once(mnt, merge):
    for _ in range(40):
        merge("a --method task_arithmetic --weight 0.5 --only single")
    merging.assert_rounded(staged(mnt)["single"], wide(A["single"]))


def test_a_dry_run_and_an_unmounted_source(stfs, folder, source):
    assert "would stage" in stfs.run("merge", "-n", "own", "a", cwd=folder).stdout
    assert os.listdir(source.parent) == [source.name]
    assert "stfs commit own" in stfs.run("merge", "own", "a", cwd=folder).stderr
    stfs.run("commit", source)
    exact = {name: (wide(OWN[name]) + wide(A[name])) / 2 for name in LAYOUT}
    assert_merged(merging.load(source), OWN, exact)


def test_a_tied_name_is_followed_on_either_side(stfs, folder):
    own, other = noise(4, seed=1), noise(4, seed=2)
    mnt = stfs.mount(save(folder / "model.safetensors", {"embed": own}, {"head": "embed"}))
    stfs.run("merge", mnt, save(folder / "other.safetensors", {"head": other}, {"embed": "head"}))
    merging.assert_rounded(staged(mnt)["embed"], (wide(own) + wide(other)) / 2)


def test_tensors_that_only_the_other_has_are_named(folder, merge):
    save(folder / "more.safetensors", {**A, "head": noise(2)})
    result = merge("more.safetensors")
    assert "1 tensor" in result.stderr
    assert '"head"' in result.stderr


def test_only_a_chosen_tensor_is_missed(folder, merge):
    save(folder / "more.safetensors", {**A, "surplus": noise(1)})
    assert '"surplus"' in merge("more.safetensors").stderr
    assert merge("more.safetensors --only half").stderr == ""


REFUSALS = {
    "": "--lora",
    "lacking.safetensors": 'no tensor "half"',
    "a reshaped.safetensors": '"half" is F16 [17, 33]',
    "a --method ties --density 1 --base lacking.safetensors": 'no tensor "half"',
    "adapter.safetensors": "put --lora before it",
    "scaled.safetensors": "-o dequantize",
    "a --only steps": "floating-point",
    "a --only nothing": "nothing",
    "a b --weight 0.5": "one for each",
    "a --weight 0,5": "such as 0.5",
    "a --weight nan": "such as 0.5",
    "a --method dare": "task_arithmetic",
    "a --method ties": "--density",
    "a --method ties --density 1.5": "--density",
    "a --density 0.5": "only for",
    "a --base base": "only for",
    "a --method slerp --method mean": "twice",
    "a b --method slerp": "one other",
    "a --method slerp --weight 2": "between",
    "a --lora b": "one adapter",
    "--lora a --method ties": "--method",
    "--lora a": "leave out --lora",
}


def test_a_refusal_names_its_cause_and_changes_nothing(folder, source, mnt, merge):
    save(folder / "lacking.safetensors", {name: A[name] for name in A if name != "half"})
    save(folder / "reshaped.safetensors", {**A, "half": A["half"].reshape(17, 33)})
    save(folder / "scaled.safetensors", {**A, "tiny_scale_inv": noise(1)})
    save(folder / "adapter.safetensors", {"half.lora_A.weight": noise(1, 17)})
    for words, cause in REFUSALS.items():
        assert cause in merge(words, code=2).stderr, words
    assert "own mount" in merge(f"{mnt.path}/.as/model", code=2).stderr
    assert "absent" in merge("absent", code=3).stderr
    assert os.listdir(source.parent) == [source.name]
    merge("lacking.safetensors --except half")


def test_its_own_mount_counts_with_its_edits(stfs, mnt, merge):
    stfs.run("calc", mnt, "x * 2", "single")
    own = 2 * OWN["single"]
    merge(f"a b --method task_arithmetic --base {mnt.path} --only single")
    np.testing.assert_allclose(staged(mnt)["single"], A["single"] + B["single"] - own, atol=1e-6)
    stfs.run("undo", mnt)
    assert "counts once" in merge(f"a {mnt.path}").stderr
    np.testing.assert_allclose(staged(mnt)["single"], (A["single"] + own) / 2, atol=1e-6)
    assert "TARGET itself" in stfs.run("graft", mnt, mnt, code=2).stderr
