"""DARE, whose random choice is read off one merge and must explain the others, and --overlap."""

import numpy as np
import pytest

from support import merging
from support.merging import assert_rounded, noise, save, staged, wide

SHAPES = {"w": ("F32", (150, 101)), "twin": ("F32", (150, 101)), "double": ("F64", (40, 30))}


def variant(seed):
    return {name: noise(*shape, seed=seed, dtype=kind) for name, (kind, shape) in SHAPES.items()}


OWN, A, B = map(variant, range(3))


@pytest.fixture
def source(folder):
    for name, arrays in {"a": A, "b": B}.items():
        save(folder / name / "model.safetensors", arrays)
    return save(folder / "own/model.safetensors", OWN)


@pytest.fixture
def attempt(stfs, folder, mnt):
    def run(words):
        stfs.run("merge", mnt, *words.split(), cwd=folder)
        arrays = staged(mnt)
        stfs.run("undo", mnt)
        return arrays

    return run


def test_dare_keeps_a_random_share_and_the_l1_norm(attempt):
    words = "a b --density 0.3 --seed 5 --method "
    alone = [attempt(words + f"dare_linear --weight {i} --weight {1 - i}") for i in (1, 0)]
    linear = attempt(words + "dare_linear --weight 0.5 --weight 0.7")
    ties = attempt(words + "dare-ties --weight 0.5 --weight 0.7")
    for name, own in OWN.items():
        masks = [merged[name] != own for merged in alone]
        assert [mask.mean() for mask in masks] == pytest.approx([0.3, 0.3], abs=0.04)
        assert (masks[0] & masks[1]).mean() == pytest.approx(0.09, abs=0.03)
        votes = []
        for other, mask, weight in zip((A, B), masks, (0.5, 0.7), strict=True):
            change = wide(other[name]) - own
            votes.append(weight * change * mask * abs(change).sum() / abs(change * mask).sum())
        np.testing.assert_allclose(linear[name], own + sum(votes), atol=1e-5)
        elected = sum(vote * ((vote > 0) == (sum(votes) >= 0)) for vote in votes)
        np.testing.assert_allclose(ties[name], own + elected, atol=1e-5)
    assert (alone[0]["w"] != alone[0]["twin"]).mean() > 0.3


def test_only_the_seed_and_the_name_decide_what_is_dropped(attempt, stfs, folder, mnt, source):
    words = "a --method dare_linear --density 0.5"
    first = attempt(words)["w"]
    assert np.array_equal(attempt(words + " --seed 0 --only w")["w"], first)
    assert (attempt(words + " --seed 1")["w"] != first).mean() > 0.4
    stfs.run("merge", mnt, *words.split(), cwd=folder)
    mnt.crash()
    assert np.array_equal(staged(stfs.mount(source))["w"], first)


@pytest.mark.parametrize("shape", [(100, 101), (150, 60), (170, 99), (151, 102)])
def test_overlap_merges_what_the_shapes_share(attempt, folder, shape):
    other = noise(*shape, dtype="BF16")
    save(folder / "other.safetensors", {**A, "w": other})
    shared = np.s_[: min(shape[0], 150), : min(shape[1], 101)]
    own, expected = OWN["w"][shared], wide(OWN["w"])
    expected[shared] = (own + wide(other[shared]) + B["w"][shared]) / 3
    assert_rounded(attempt("other.safetensors b --overlap")["w"], expected)
    expected[shared] = merging.slerp(own, other[shared], 0.5)
    assert_rounded(attempt("other.safetensors --overlap --method slerp")["w"], expected)


def test_overlap_notices_a_change_that_rounding_loses(stfs, folder):
    own = noise(64, 64, dtype="BF16")
    target = save(folder / "half/model.safetensors", {"w": own})
    other = save(folder / "near.safetensors", {"w": own[:60].astype(np.float32) * 1.0001})
    stfs.run("merge", target, other, "--overlap")
    assert merging.held_by(stfs, target) == {"values"}


def test_refusals(stfs, folder, source):
    save(folder / "short.safetensors", {**A, "w": noise(100, 101)})
    save(folder / "flat.safetensors", {**A, "w": noise(150)})
    for words, cause in {
        "a --method dare_ties": "--density",
        "a --seed 1": "only for",
        "a --method dare_ties --density 0.5 --seed -1": "whole number",
        "--lora a --overlap": "for models",
        "short.safetensors": "--overlap",
        "flat.safetensors --overlap": "[150]",
    }.items():
        assert cause in stfs.run("merge", source, *words.split(), cwd=folder, code=2).stderr
