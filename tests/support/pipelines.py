"""Diffusers pipelines, written and read independently of stfs."""

import json
from pathlib import Path

from support import reference, shards
from support.models import Model, Tensor

WEIGHTS = "diffusion_pytorch_model.safetensors"


def _model(names, metadata):
    return Model({name: Tensor.weights([2, 2], seed=name) for name in names}, metadata)


def sample():
    """`{component: Model}`. The UNet has a tie, and it shares a tensor's name with the VAE."""
    return {
        "text_encoder": shards.merged(shards.sample()),
        "unet": _model(["conv_in.weight", "mid.w"], {"format": "pt", "out.w": "mid.w"}),
        "vae": _model(["conv_in.weight", "decoder.w"], {"format": "pt", "note": "sharp"}),
    }


def write(folder: Path):
    """Writes `sample()`, with its text encoder in shards, and returns `folder`."""
    index = {"_class_name": "Pipeline", "safety_checker": [None, None], "flag": False}
    for name, model in sample().items():
        index[name] = ["diffusers", "Model"]
        (folder / name).mkdir(parents=True)
        (folder / name / "config.json").write_text("{}")
        if name == "text_encoder":
            shards.write(folder / name, shards.sample())
        else:
            model.write(folder / name / WEIGHTS)
    index["scheduler"] = ["diffusers", "Scheduler"]
    (folder / "scheduler").mkdir()
    (folder / "scheduler/scheduler_config.json").write_text("{}")
    (folder / "model_index.json").write_text(json.dumps(index, indent=2))
    return folder


def load_component(folder: Path):
    indexes = list(folder.glob("*.index.json"))
    if indexes:
        return shards.load(folder, indexes[0].name)
    (only,) = folder.glob("*.safetensors")
    return reference.load(only)


def load(folder: Path):
    """`{component: Model}`, as the reference reads the files."""
    return {name: load_component(folder / name) for name in sample()}
