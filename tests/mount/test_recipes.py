"""Runs each section of docs/recipes.md as printed, and has the reference judge the result."""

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


def strip(model):
    del model["model_ema.embed.weight"], model["model_ema.decay"]


def rename(model):
    for name in [name for name in model.tensors if name.startswith("layers.")]:
        model.rename(name, f"model.{name}")


def add(model):
    model["lm_head.bias"] = Tensor("F32", [1000], bytes(4000))


def grow(model):
    model["embed.weight"] = Tensor("BF16", [1024, 8], model["embed.weight"].data + bytes(24 * 16))


def reshape(model):
    model["layers.0.weight"] = Tensor("F32", [4, 4, 1, 1], model["layers.0.weight"].data)


def edit_metadata(model):
    model.metadata = {"format": "pt", "title": "final 1", "license": "mit"}


def tie(model):
    del model["lm_head.weight"]
    model.metadata["lm_head.weight"] = "embed.weight"


def untie(model):
    del model.metadata["lm_head.weight"]
    model["lm_head.weight"] = model["embed.weight"]


def mend(model):
    model["layers.0.bias"] = Tensor("F32", [6], model["layers.0.bias"].data + bytes(8))


EFFECTS = {
    "Strip tensors by prefix": strip,
    "Move tensors as folders": rename,
    "Add a tensor": add,
    "Pad an embedding with zeros": grow,
    "Reshape a tensor": reshape,
    "Edit the metadata": edit_metadata,
    "Tie two weights": tie,
    "Untie them": untie,
    "Mend an edit that was refused": mend,
}


def test_every_recipe_has_a_judge():
    tests = Path(__file__).parents[1].glob("*/test_*.py")
    texts = [path.read_text() for path in tests if path != Path(__file__)]
    judges = "".join(text for text in texts if "read_recipes" in text)
    assert {each for each in read_recipes() if f'"{each}"' not in judges} == set(EFFECTS)


@pytest.mark.parametrize("heading", EFFECTS)
def test_recipe(stfs, folder, heading):
    model = make_model("model")
    if EFFECTS[heading] is untie:
        tie(model)
    source = model.write(folder / "model.safetensors")
    (folder / "mnt").mkdir()

    stfs.sh(read_recipes()[heading], cwd=folder)

    EFFECTS[heading](model)
    assert reference.load(source) == model
    assert not is_mounted(folder / "mnt")
    assert not files.stage_of(source).exists()
    assert not files.unsaved_of(source).exists()
