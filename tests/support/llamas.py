"""A tiny Llama with a tokenizer, and the GGUF tensors that it stands for."""

import json

import numpy as np

from support import merging
from support.merging import noise

HEAD = 64
CONFIG = {
    "model_type": "llama",
    "vocab_size": 260,
    "hidden_size": 256,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": HEAD,
    "rope_theta": 500.0,
}
QUERY = "model.layers.0.self_attn.q_proj.weight"
TENSORS = {
    "model.embed_tokens.weight": ("token_embd.weight", 260, 256),
    "model.norm.weight": ("output_norm.weight", 256),
    "lm_head.weight": ("output.weight", 260, 256),
} | {
    f"model.layers.0.{name}.weight": (f"blk.0.{gguf}.weight", *shape)
    for name, gguf, *shape in [
        ("input_layernorm", "attn_norm", 256),
        ("post_attention_layernorm", "ffn_norm", 256),
        ("self_attn.q_proj", "attn_q", 128, 256),
        ("self_attn.k_proj", "attn_k", 64, 256),
        ("self_attn.v_proj", "attn_v", 64, 256),
        ("self_attn.o_proj", "attn_output", 256, 128),
        ("mlp.gate_proj", "ffn_gate", 32, 256),
        ("mlp.up_proj", "ffn_up", 32, 256),
        ("mlp.down_proj", "ffn_down", 256, 32),
    ]
}


def tokenizer():
    shown = [*range(33, 127), *range(161, 173), *range(174, 324)]
    tokens = [*map(chr, shown), "ab"]
    return {
        "model": {"type": "BPE", "vocab": {t: i for i, t in enumerate(tokens)}, "merges": ["a b"]},
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False},
        "added_tokens": [{"id": len(tokens), "content": "</s>", "special": True}],
    }


def save(folder, **config):
    arrays = {name: noise(*shape, seed=name, dtype="BF16") for name, (_, *shape) in TENSORS.items()}
    merging.save(folder / "model.safetensors", arrays, {"format": "pt"})
    (folder / "config.json").write_text(json.dumps(CONFIG | config, indent=2))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer()))
    (folder / "tokenizer_config.json").write_text('{"bos_token": "</s>", "eos_token": "</s>"}')
    return arrays


def paired(rows):
    """llama.cpp rotates neighbours, where transformers rotates the two halves of a head."""
    return rows.reshape(-1, 2, HEAD // 2, rows.shape[1]).swapaxes(1, 2).reshape(rows.shape)


def in_gguf(arrays):
    """As F32."""
    return {
        TENSORS[name][0]: np.float32(paired(a) if "q_proj" in name or "k_proj" in name else a)
        for name, a in arrays.items()
    }


def values(tensor):
    return np.frombuffer(tensor.data, merging.DTYPES[tensor.dtype]).reshape(tensor.shape)
