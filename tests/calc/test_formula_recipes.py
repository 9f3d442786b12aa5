"""The recipes of docs/recipes.md that compute on values, as printed. NumPy is the judge."""

import numpy as np

from support.merging import load, noise, save, wide
from support.recipes import read_recipes

LAYER = {
    "self_attn.o_proj": (16, 16),
    "mlp.up_proj": (40, 16),
    "mlp.down_proj": (16, 40),
    "input_layernorm": (16,),
}
SHAPES = {f"model.layers.{i}.{k}.weight": shape for i in range(3) for k, shape in LAYER.items()}
SHAPES |= {"model.embed_tokens.weight": (30, 16), "model.norm.weight": (16,)}


def weights(seed):
    return {name: noise(*shape, seed=(seed, name), dtype="BF16") for name, shape in SHAPES.items()}


def check(stfs, folder, heading, change, own=None):
    own = own or weights("own")
    source = save(folder / "model/model.safetensors", own)
    stfs.sh(read_recipes()[heading], cwd=folder)
    for name, values in load(source).items():
        np.testing.assert_allclose(wide(values), change(name, wide(own[name])), 2**-8, 1e-6)


def test_project(stfs, folder):
    np.save(folder / "direction.npy", direction := noise(16, dtype="F64"))
    across = np.eye(16) - np.outer(direction, direction) / (direction @ direction)

    def project(name, x):
        return across @ x if "o_proj" in name or "down_proj" in name else x

    check(stfs, folder, "Project a direction out", project)


def test_blend(stfs, folder):
    save(folder / "tuned/model.safetensors", tuned := weights("tuned"))

    def blend(name, x):
        share = int(name.split(".")[2]) / 2 if "layers" in name else 0
        return (1 - share) * x + share * wide(tuned[name])

    check(stfs, folder, "Blend along the layers", blend)


def test_norms(stfs, folder):
    check(stfs, folder, "Add 1 to every norm", lambda name, x: x + ("norm" in name))


def test_clamp(stfs, folder):
    own = weights("own")
    own["model.layers.1.mlp.up_proj.weight"][3, 4] = 900

    def clamp(name, x):
        return x.clip(-6 * x.std(), 6 * x.std()) if "proj" in name else x

    check(stfs, folder, "Clamp outliers", clamp, own)
