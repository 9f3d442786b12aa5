"""The data that a report carries, and the sample models of its tests."""

import json
import re
from types import SimpleNamespace

import numpy as np

from . import merging

FIELDS = ["min", "max", "mean", "std", "kurtosis", "1", "50", "99", "low", "high"]
FIELDS += ["zeros", "nan", "inf"]
MARKUP = '</script><!--<img src="missing.png" id="stray">&amp;\u202e\n'


def read(page):
    """The outline of each model with its measures, with `tensors` by name; and the changes."""
    outline, measures = map(json.loads, re.findall(r'/json" id="\w+">(.*?)</script>', page))
    models = []
    for model, measured in zip(outline["models"], measures["models"], strict=True):
        tensors = {
            name: {"dtype": dtype, "shape": shape, "bytes": size}
            | dict(zip(FIELDS, values or [], strict=False))
            for (name, dtype, shape, size, *_), values in zip(
                model["tensors"], measured["tensors"], strict=True
            )
        }
        places = {
            kind: {list(tensors)[position]: index for position, index in measured[kind]}
            for kind in ["nonfinite", "outliers"]
        }
        models.append(SimpleNamespace(**model | measured | places | {"tensors": tensors}))
    return *models, measures.get("changes")


def moe(layers=4, experts=3):
    """One expert has a NaN, and one projection an outlier."""
    shapes = {"model.embed_tokens.weight": (50, 32), "model.norm.weight": (32,)}
    for layer in range(layers):
        shapes[f"model.layers.{layer}.self_attn.q_proj.weight"] = (32, 32)
        for expert in range(experts):
            shapes[f"model.layers.{layer}.mlp.experts.{expert}.up_proj.weight"] = (16, 32)
    arrays = {name: merging.noise(*shape, seed=name) for name, shape in shapes.items()}
    arrays["model.layers.2.mlp.experts.1.up_proj.weight"][3, 7] = np.nan
    arrays["model.layers.1.self_attn.q_proj.weight"][5, 6] = -40
    return arrays


def save(folder, arrays, metadata=None, **config):
    merging.save(folder / "model.safetensors", arrays, metadata)
    merging.write_json(folder / "config.json", {"architectures": ["TinyMoe"], **config})
    return folder
