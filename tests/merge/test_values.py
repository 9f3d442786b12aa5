"""What a merge does to values beyond its formula: Inf, NaN, rounding, and models that repeat."""

import json

import numpy as np
import pytest

from support import merging
from support.merging import DTYPES, factors, held_by, noise, pair, save, save_peft, staged, wide

METHODS = ["mean", "slerp", "task_arithmetic", "ties --density 1"]


@pytest.mark.parametrize("dtype", ["F16", "BF16", "F32", "F64"])
def test_inf_and_nan_of_another_model_hold_the_commit(stfs, folder, dtype):
    own = {"w": noise(3000, dtype=dtype), "sound": noise(3, dtype=dtype)}
    mnt = stfs.mount(save(folder / "own/model.safetensors", own))
    for index, (method, bad) in enumerate(zip(METHODS, [np.nan, -np.inf] * 2, strict=True)):
        ruined = noise(3000, seed=1, dtype=dtype)
        ruined[999 * index + 2] = np.inf if "ties" in method else bad
        other = save(folder / f"other{index}.safetensors", own | {"w": ruined})
        result = stfs.run("merge", mnt, other, "--json", "--method", *method.split())
        assert json.loads(result.stdout)["overflowed"] == 1
        assert [warning["path"] for warning in mnt.status()["warnings"]] == ["w.bin"]
        stfs.run("undo", mnt)
        assert not held_by(stfs, mnt)


def test_the_hold_lasts_through_a_resume_until_it_is_accepted(stfs, folder):
    source = save(folder / "own/model.safetensors", {"w": np.float32([1, 2])})
    mnt = stfs.mount(source)
    stfs.run("merge", mnt, save(folder / "other.safetensors", {"w": np.float32([np.nan, 4])}))
    mnt.crash()
    assert "Inf or NaN" in stfs.run("commit", source, code=5).stderr
    assert merging.load(source)["w"].tolist() == [1, 2]
    stfs.run("commit", source, "-o", "accept=values")
    np.testing.assert_equal(merging.load(source)["w"], [np.nan, 3])


@pytest.mark.parametrize(
    ("own", "other", "words", "is_held"),
    [
        (-np.inf, -np.inf, "", False),
        (np.nan, 1, "", False),
        (-np.inf, 1, "--method task_arithmetic", True),
        (3e38, 1, "--weight=-1", True),
        (1, 3e38, "--weight 2", True),
        (-3.4e38, -3.4e38, "--weight 2", False),
    ],
)
def test_only_what_the_merge_ruins_is_blamed(stfs, folder, own, other, words, is_held):
    source = save(folder / "own/model.safetensors", {"w": np.float32([own, 0])})
    path = save(folder / "other.safetensors", {"w": np.float32([other, 1])})
    stfs.run("merge", source, path, *words.split())
    assert held_by(stfs, source) == ({"values"} if is_held else set())


def test_so_do_those_that_an_adapter_brings_or_spreads(stfs, folder):
    spoilt = noise(5, 7)
    spoilt[1, 1] = np.nan
    down, up = factors("q", 5, 7)
    adapters = [
        (noise(5, 7), {"q.weight": spoilt}),
        (noise(5, 7), pair("q", down * 1e20, up * 1e20)),
        (spoilt, pair("q", down, up) | {"q.lora_magnitude_vector": noise(5)}),
    ]
    for index, (weight, adapter) in enumerate(adapters):
        source = save(folder / f"base{index}/model.safetensors", {"q.weight": weight})
        stfs.run("merge", source, "--lora", save_peft(folder / "lora", adapter))
        assert held_by(stfs, source) == {"values"}


@pytest.mark.parametrize(
    ("dtype", "share", "is_lost"),
    [
        ("F8_E4M3", 0.005, True),
        ("F8_E4M3", 0.2, False),
        ("BF16", 0.003, False),
        ("BF16", 0.0001, True),
        ("F16", 0.001, False),
        ("F32", 1e-6, False),
        ("F32", 1e-9, True),
    ],
)
@pytest.mark.parametrize("kind", ["adapter", "model"])
def test_a_change_that_is_mostly_rounded_away(stfs, folder, kind, dtype, share, is_lost):
    weight, (down, up) = noise(200, 150, dtype=dtype), factors("q", 200, 150)
    change = wide(up) @ wide(down)
    # A large change to a small tensor must not hide it.
    own = {"q.weight": weight, "norm.weight": noise(150, dtype=dtype)}
    mnt = stfs.mount(save(folder / "base/model.safetensors", own))
    if kind == "adapter":
        words = ["--lora", save_peft(folder / "lora", pair("q", down, up))]
    else:
        tuned = {"q.weight": wide(weight) + change, "norm.weight": wide(noise(150, seed=1)) * 100}
        words = [save(folder / "tuned.safetensors", tuned)]
    stfs.run("merge", mnt, *words, "--weight", str(share / change.std()))
    stored = wide(staged(mnt)["q.weight"]) - wide(weight)
    assert (np.vdot(stored, change) / np.vdot(change, change) * change.std() < share / 2) == is_lost
    assert held_by(stfs, mnt) == ({"values"} if is_lost else set())
    mnt.umount("--discard")


@pytest.mark.parametrize("dtype", ["F32", "F64", "F16"])
def test_a_mean_of_equal_values_is_that_value(stfs, folder, dtype):
    ids = np.arange(1077).astype(DTYPES[dtype])
    mnt = stfs.mount(save(folder / "own/model.safetensors", {"ids.weight": ids}))
    a, b = (save(folder / f"{name}.safetensors", {"ids.weight": ids}) for name in "ab")
    saved = ["--lora", save_peft(folder / "lora", {"ids.weight": ids})]
    for weight in ("0.1", "0.95", "0.3"):
        for inputs in ([a], [a, "--method", "slerp"], [a, b, "--weight", "0.03"], saved):
            stfs.run("merge", mnt, *inputs, "--weight", weight)
    assert staged(mnt)["ids.weight"].tobytes() == ids.tobytes()
    assert not held_by(stfs, mnt)


@pytest.fixture
def run(folder):
    for step, value in enumerate([0, 3, 9]):
        save(folder / f"step{step}/model.safetensors", {"w": np.float32([value])})
    save(folder / "base/model.safetensors", {"w": np.float32([1])})
    (folder / "last").symlink_to("step2")
    return folder


@pytest.mark.parametrize(
    ("words", "value"),
    [
        ("step0 step1 step2", 4),
        ("last step0 step1 step2", 4),
        ("step0 step1 --weight 0.25 --weight 0.5", 1.5),
        ("step0 step1 step2 --method task_arithmetic --base base", 10),
    ],
)
def test_each_model_counts_once_unless_weights_say_otherwise(stfs, run, words, value):
    stfs.run("merge", "step0", *words.split(), cwd=run)
    stfs.run("commit", "step0", cwd=run)
    assert merging.load(run / "step0/model.safetensors")["w"] == pytest.approx(value)


def test_the_source_of_an_edited_target_needs_a_weight(stfs, run):
    stfs.run("cast", "step0", "F64", cwd=run)
    assert "count twice" in stfs.run("merge", "step0", "step0", "step1", cwd=run, code=2).stderr


def test_shares_of_several_models_may_not_pass_1(stfs, run):
    words = ["merge", "step0", "step1", "step2", "--weight=1", "--weight=1"]
    assert "task_arithmetic" in stfs.run(*words, cwd=run, code=2).stderr
    assert "warning" not in stfs.run("merge", "step0", "step1", "--weight=2", cwd=run).stderr


def test_two_adapters_are_no_models(stfs, folder):
    one, two = (save_peft(folder / name, pair("q", *factors(name, 5, 7))) for name in "ab")
    assert "--lora" in stfs.run("merge", one, two, code=2).stderr
    stfs.run("merge", one, two, "--only", "*lora_B*")
    whole = pair("q", *factors("q", 5, 7)) | {f"{name}.weight": noise(5, 7) for name in "qkv"}
    stfs.run("merge", *(save(folder / f"{name}.safetensors", whole) for name in "cd"))


@pytest.mark.parametrize(
    ("stored", "share", "is_lost"),
    [("F8_E4M3", 0.002, True), ("F8_E4M3", 0.5, False), ("F32", 0.002, False)],
)
def test_a_cast_back_can_round_the_change_away_too(stfs, folder, stored, share, is_lost):
    weight, (down, up) = noise(200, 150, dtype=stored), factors("q", 200, 150)
    change = wide(up) @ wide(down)
    mnt = stfs.mount(save(folder / "base/model.safetensors", {"q.weight": weight}))
    stfs.run("cast", mnt, "F32")
    lora = save_peft(folder / "lora", pair("q", down, up))
    stfs.run("merge", mnt, "--lora", lora, "--weight", str(share / change.std()))
    assert not held_by(stfs, mnt)
    stfs.run("cast", mnt, "F8_E4M3")
    left = wide(staged(mnt)["q.weight"]) - wide(weight.astype(DTYPES["F8_E4M3"]))
    assert (np.vdot(left, change) / np.vdot(change, change) * change.std() < share / 2) == is_lost
    assert held_by(stfs, mnt) == ({"values"} if is_lost else set())
