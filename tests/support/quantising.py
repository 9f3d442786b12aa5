"""A small model to quantise, and what the makers' packages recorded of its weights."""

import hashlib
import json

import numpy as np

from support import merging, quantised

SCHEMES = ["fp8", "int8", "int4", "nvfp4", "mxfp4", "fp8-block", "nf4", "mlx-4", "mlx-8"]
SCHEMES += ["comfy-fp8", "comfy-nvfp4"]
DTYPES = ["BF16", "F16", "F32"]
RECORD = quantised.VECTORS / "quantised.json"

CONFIG = {
    "model_type": "qwen3_moe",
    "architectures": ["Qwen3MoeForCausalLM"],
    "hidden_size": 128,
    "num_hidden_layers": 2,
    "num_experts": 2,
    "dtype": "bfloat16",
}
QUERY = "model.layers.0.self_attn.q_proj.weight"
EXPERT = "model.layers.1.mlp.experts.1.up_proj.weight"
DENSE = ["model.embed_tokens.weight", "model.layers.1.mlp.gate.weight", "lm_head.weight"]
DENSE += ["vision_tower.layers.0.fc1.weight"]
LINEAR = [f"model.layers.{n}.self_attn.{kind}_proj.weight" for n in "01" for kind in "qko"]
LINEAR += [f"model.layers.1.mlp.experts.{n}.up_proj.weight" for n in "01"]


def arrays():
    found = {name: merging.noise(128, 128, seed=name) / 32 for name in DENSE + LINEAR}
    found |= {f"model.layers.{n}.norm.weight": merging.noise(128, seed=n) for n in "01"}
    return {name: array.astype(merging.DTYPES["BF16"]) for name, array in found.items()}


def save(folder, changed=None, **config):
    merging.save(folder / "model.safetensors", arrays() | (changed or {}), {"format": "pt"})
    merging.write_json(folder / "config.json", CONFIG | config)
    return folder


def sample(scheme, dtype):
    """As ragged as the scheme takes, with zeros of both signs and rows of very unlike sizes."""
    is_ragged = scheme in ("fp8", "nf4", "comfy-fp8", "comfy-nvfp4")
    rows, columns = 256 if scheme == "fp8-block" else 131, 379 if is_ragged else 384
    values = np.random.RandomState(0).randint(-(2**20), 2**20, (rows, columns)) / 2**20
    values = values * values * values
    values[1] = values[128:, 128:256] = 0
    values[2] *= values[2] > 0
    values[8:40] /= 2.0 ** np.arange(32)[:, None]
    return values.astype(np.float32).astype(merging.DTYPES[dtype])


def digest(contents):
    """Of `{ending: bytes}`."""
    return hashlib.sha256(repr(sorted(contents.items())).encode()).hexdigest()[:16]


def recorded():
    return json.loads(RECORD.read_text())
