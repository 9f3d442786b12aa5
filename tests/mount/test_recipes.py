"""Runs the recipes that edit one file as printed, and has the reference judge the result."""

from pathlib import Path

import pytest

from support import files, reference
from support.models import Model, Tensor
from support.processes import is_mounted
from support.recipes import read_recipes

LAYER = {"weight": ("F32", [4, 4]), "bias": ("F32", [4])}


def make_model(seed):
    layout = {f"layers.{i}.{part}": entry for i in (0, 1) for part, entry in LAYER.items()}
    for name in ("embed.weight", "lm_head.weight", "model_ema.embed.weight"):
        layout[name] = ("BF16", [1000, 8])
    layout["model_ema.decay"] = ("F32", [])
    tensors = {name: Tensor.random(*entry, seed=(seed, name)) for name, entry in layout.items()}
    return Model(tensors, {"format": "pt", "ss_dataset": "/home/me/photos", "title": "draft 1"})


def compile_names(model):
    for name in [name for name in model.tensors if not name.startswith("model_ema.")]:
        model.rename(name, f"_orig_mod.{name}")


def clean_up(model):
    del model["model_ema.embed.weight"], model["model_ema.decay"]
    for name in list(model.tensors):
        model.rename(name, name.removeprefix("_orig_mod."))
    model.metadata = {"format": "pt", "title": "draft 1", "license": "mit"}


def rename(model):
    for name in [name for name in model.tensors if name.startswith("layers.")]:
        model.rename(name, f"model.{name}")


def add(model):
    model["lm_head.bias"] = Tensor("F32", [1000], bytes(4000))


def grow(model):
    model["embed.weight"] = Tensor("BF16", [1024, 8], model["embed.weight"].data + bytes(24 * 16))


def reshape(model):
    model["layers.0.weight"] = Tensor("F32", [4, 4, 1, 1], model["layers.0.weight"].data)


def tie(model):
    del model["lm_head.weight"]
    model.metadata["lm_head.weight"] = "embed.weight"


def untie(model):
    del model.metadata["lm_head.weight"]
    model["lm_head.weight"] = model["embed.weight"]


def mend(model):
    model["layers.0.bias"] = Tensor("F32", [6], model["layers.0.bias"].data + bytes(8))


EFFECTS = {
    "Clean up a checkpoint": clean_up,
    "Add a tensor": add,
    "Reshape a tensor": reshape,
    "Mend an edit that was refused": mend,
}

# Edits that the manual describes without a recipe.
BY_HAND = {
    rename: """
        stfs model.safetensors mnt -o tree
        mkdir mnt/model
        mv mnt/layers mnt/model/
        stfs umount mnt
    """,
    grow: """
        stfs model.safetensors mnt
        width=$(jq '.shape[1]' mnt/embed.weight.json)
        truncate -s +$((24 * width * 2)) mnt/embed.weight.bin
        jq '.shape[0] += 24' mnt/embed.weight.json > mnt/t && mv mnt/t mnt/embed.weight.json
        stfs umount mnt
    """,
    tie: """
        stfs model.safetensors mnt
        ln -sf embed.weight.bin mnt/lm_head.weight.bin
        stfs umount mnt
    """,
    untie: """
        stfs model.safetensors mnt
        cp --remove-destination mnt/embed.weight.bin mnt/lm_head.weight.bin
        stfs umount mnt
    """,
}
BEFORE = {clean_up: compile_names, untie: tie}


def test_every_recipe_has_a_judge():
    tests = Path(__file__).parents[1].glob("*/test_*.py")
    texts = [path.read_text() for path in tests if path != Path(__file__)]
    judges = "".join(text for text in texts if "read_recipes" in text)
    assert {each for each in read_recipes() if f'"{each}"' not in judges} == set(EFFECTS)


def check(stfs, folder, script, effect):
    model = make_model("model")
    if effect in BEFORE:
        BEFORE[effect](model)
    source = model.write(folder / "model.safetensors")
    (folder / "mnt").mkdir()

    stfs.sh(script, cwd=folder)

    effect(model)
    assert reference.load(source) == model
    assert not is_mounted(folder / "mnt")
    assert not files.stage_of(source).exists()
    assert not files.unsaved_of(source).exists()


@pytest.mark.parametrize("heading", EFFECTS)
def test_recipe(stfs, folder, heading):
    check(stfs, folder, read_recipes()[heading], EFFECTS[heading])


@pytest.mark.parametrize("effect", BY_HAND)
def test_edit_by_hand(stfs, folder, effect):
    check(stfs, folder, BY_HAND[effect], effect)
