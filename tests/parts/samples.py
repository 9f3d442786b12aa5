"""Small model folders with the names of real ones."""

import json

import numpy as np

from support import reference
from support.models import Model, Tensor

LAYERS, EXPERTS, HIDDEN, INNER = 6, 6, 8, 4
STACK = "model.layers."
QWEN3 = {
    "model_type": "qwen3",
    "num_hidden_layers": LAYERS,
    "layer_types": ["sliding_attention", "sliding_attention", "full_attention"] * 2,
    "rope_theta": 1e6,
}
MOE = {
    "model_type": "qwen3_moe",
    "num_hidden_layers": 2,
    "num_experts": EXPERTS,
    "num_experts_per_tok": 2,
}


def weights(shapes, seed=""):
    return {name: Tensor.weights(list(shape), seed + name) for name, shape in shapes.items()}


def dense(layers=LAYERS, seed="", stack=STACK):
    shapes = {"model.embed_tokens.weight": (16, HIDDEN)}
    for layer in range(layers):
        shapes[f"{stack}{layer}.self_attn.q_proj.weight"] = (HIDDEN, HIDDEN)
        shapes[f"{stack}{layer}.input_layernorm.weight"] = (HIDDEN,)
    return weights(shapes, seed)


def mixture(layers=2, stack=STACK):
    shapes = {}
    for prefix in (f"{stack}{layer}.mlp." for layer in range(layers)):
        shapes[f"{prefix}gate.weight"] = (EXPERTS, HIDDEN)
        shapes[f"{prefix}gate.e_score_correction_bias"] = (EXPERTS,)
        shapes[f"{prefix}shared_experts.up_proj.weight"] = (EXPERTS, HIDDEN)
        for expert in range(EXPERTS):
            shapes[f"{prefix}experts.{expert}.gate_proj.weight"] = (INNER, HIDDEN)
            shapes[f"{prefix}experts.{expert}.up_proj.weight"] = (INNER, HIDDEN)
            shapes[f"{prefix}experts.{expert}.down_proj.weight"] = (HIDDEN, INNER)
    return weights(shapes)


def as_fp8(tensors, is_chosen):
    """With a scale for each block of 4 by 4."""
    result = dict(tensors)
    for name in filter(is_chosen, tensors):
        shape = tensors[name].shape
        result[name] = Tensor("F8_E4M3", shape, bytes(b % 64 for b in tensors[name].data[::4]))
        result[f"{name}_scale_inv"] = Tensor.weights(
            [size // 4 for size in shape], result[name].data
        )
    return result


def fp8_settings(**more):
    return {"quantization_config": {"quant_method": "fp8", "weight_block_size": [4, 4], **more}}


def save(folder, tensors, config, metadata=None):
    folder.mkdir(exist_ok=True)
    Model(tensors, {"format": "pt"} | (metadata or {})).write(folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n")
    return folder


def tensors_of(folder):
    return reference.load(folder / "model.safetensors").tensors


def assert_saved(folder, tensors, config):
    """The config is also laid out as Python would have it."""
    assert tensors_of(folder) == tensors
    assert (folder / "config.json").read_text() == json.dumps(config, indent=2) + "\n"


def restacked(own, picks, stack=STACK):
    """Each pick is the number of one of its own layers, or other tensors and a number."""
    result = {name: tensor for name, tensor in own.items() if not name.startswith(stack)}
    for place, pick in enumerate(picks):
        tensors, layer = pick if isinstance(pick, tuple) else (own, pick)
        old = f"{stack}{layer}."
        result |= {
            f"{stack}{place}.{name.removeprefix(old)}": tensor
            for name, tensor in tensors.items()
            if name.startswith(old)
        }
    return result


def rows(tensor, kept):
    whole = np.frombuffer(tensor.data, np.uint8).reshape(tensor.shape[0], -1)
    return Tensor(tensor.dtype, [len(kept), *tensor.shape[1:]], whole[list(kept)].tobytes())


def pruned(tensors, lists):
    """`lists` has the experts to keep, under the start of each mixture's names."""
    result = dict(tensors)
    for prefix, kept in lists.items():
        result = restacked(result, kept, f"{prefix}experts.")
        for name, tensor in tensors.items():
            is_fused = (
                name.startswith(f"{prefix}experts.") and name.count(".") == prefix.count(".") + 1
            )
            if is_fused or name.startswith(f"{prefix}gate."):
                result[name] = rows(tensor, kept)
    return result


def fused(tensors):
    result = {name: tensor for name, tensor in tensors.items() if ".experts." not in name}
    for name, first in tensors.items():
        prefix, is_first, ending = name.partition("0.gate_proj.weight")
        if not is_first:
            continue
        for new, pieces in {"gate_up_proj": ["gate", "up"], "down_proj": ["down"]}.items():
            parts = [
                tensors[f"{prefix}{expert}.{piece}_proj.weight{ending}"]
                for expert in range(EXPERTS)
                for piece in pieces
            ]
            shape = [EXPERTS, len(pieces) * parts[0].shape[0], parts[0].shape[1]]
            result[prefix + new + ending] = Tensor(
                first.dtype, shape, b"".join(p.data for p in parts)
            )
    return result
