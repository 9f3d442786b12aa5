"""Tiny models of each family, with their tokenizers, as transformers saves them."""

import functools
import json
from pathlib import Path

import numpy as np
import tokenizers
import torch
import transformers

PROSE = (Path(__file__).parents[2] / "docs/dev/architecture.md").read_text().splitlines()
VOCABULARY = 512
IDS = np.random.default_rng(0).integers(4, 400, 48).tolist()

SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "pad_token_id": None,
}
PAIR = ["sliding_attention", "full_attention"]
GEMMA = {"head_dim": 32, "query_pre_attn_scalar": 32, "sliding_window": 8}
GEMMA4 = {
    "pad_token_id": 0,
    "head_dim": 16,
    "global_head_dim": 32,
    "sliding_window": 8,
    "num_hidden_layers": 4,
    "layer_types": PAIR * 2,
    "vocab_size_per_layer_input": VOCABULARY,
    "hidden_size_per_layer_input": 0,
}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
QWEN35 = {
    "head_dim": 32,
    "layer_types": ["linear_attention", "full_attention"],
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 16,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
}


def rope(kind, **settings):
    return {"rope_parameters": {"rope_type": kind, "rope_theta": 500.0, **settings}}


def scaled(kind, **settings):
    return rope(kind, **{"factor": 4.0, "original_max_position_embeddings": 64, **settings})


def long_rope(pairs):
    short, long = np.linspace(1, 2, pairs).tolist(), np.linspace(1, 9, pairs).tolist()
    return rope("longrope", short_factor=short, long_factor=long)


# The config's class, the tokenizer's class, and what differs from SIZES.
FAMILIES = {
    "llama": ("Llama", "Llama", {}),
    "llama-biased": ("Llama", "GPT2", {"attention_bias": True, "mlp_bias": True, "head_dim": 24}),
    "llama-tied": ("Llama", "GPT2", dict(tie_word_embeddings=True, **rope("linear", factor=2.0))),
    "llama-3": ("Llama", "GPT2", scaled("llama3", low_freq_factor=1.0, high_freq_factor=3.0)),
    "llama-yarn": ("Llama", "Llama", scaled("yarn", attention_factor=1.4)),
    "mistral": ("Mistral", "Llama", {"sliding_window": None, "head_dim": 32}),
    "mixtral": ("Mixtral", "Llama", {"num_local_experts": 8}),
    "qwen2": ("Qwen2", "Qwen2", scaled("yarn")),
    "qwen3": ("Qwen3", "Qwen2", {"head_dim": 32, "tie_word_embeddings": True}),
    "qwen3-moe": ("Qwen3Moe", "Qwen2", dict(norm_topk_prob=True, **EXPERTS)),
    "qwen3.5": ("Qwen3_5Text", "Qwen2", QWEN35),
    "qwen3.5-moe": (
        "Qwen3_5MoeText",
        "Qwen2",
        dict(shared_expert_intermediate_size=64, **EXPERTS, **QWEN35, **scaled("yarn")),
    ),
    "gemma2": (
        "Gemma2",
        "Gemma",
        dict(attn_logit_softcapping=2.0, final_logit_softcapping=3.0, **GEMMA, **scaled("yarn")),
    ),
    "gemma3": (
        "Gemma3Text",
        "Gemma",
        dict(
            num_hidden_layers=4,
            sliding_window_pattern=3,
            rope_scaling={"rope_type": "linear", "factor": 8.0},
            rope_local_base_freq=300.0,
            **GEMMA,
        ),
    ),
    "gemma4": (
        "Gemma4Text",
        "Gemma",
        {
            **GEMMA4,
            "hidden_size_per_layer_input": 32,
            "num_kv_shared_layers": 2,
            "use_double_wide_mlp": True,
            "final_logit_softcapping": 3.0,
        },
    ),
    "gemma4-moe": (
        "Gemma4Text",
        "Gemma",
        dict(
            attention_k_eq_v=True,
            num_global_key_value_heads=1,
            enable_moe_block=True,
            num_experts=4,
            top_k_experts=2,
            moe_intermediate_size=32,
            **GEMMA4,
        ),
    ),
    "phi3": ("Phi3", "Llama", {}),
    "phi3-long": (
        "Phi3",
        "Llama",
        dict(
            max_position_embeddings=1024,
            original_max_position_embeddings=256,
            partial_rotary_factor=0.75,
            **long_rope(6),
        ),
    ),
    "gpt-oss": (
        "GptOss",
        "GPT2",
        dict(num_local_experts=4, num_experts_per_tok=2, sliding_window=8, **scaled("yarn")),
    ),
    "gpt2": ("GPT2", "GPT2", {"num_key_value_heads": None, "intermediate_size": None}),
    "bert": ("Bert", "Bert", {"num_key_value_heads": None, "pad_token_id": 0}),
}


def _trained(pre_tokenizer, size, **options):
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizer
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=size, show_progress=False, **options)
    tokenizer.train_from_iterator(PROSE, trainer)
    model = json.loads(tokenizer.to_str())["model"]
    return {"vocab": model["vocab"], "merges": [tuple(merge) for merge in model["merges"]]}


@functools.cache
def tokenizer_of(kind):
    make, pre = getattr(transformers, f"{kind}Tokenizer"), tokenizers.pre_tokenizers
    if kind == "Bert":
        trained = tokenizers.BertWordPieceTokenizer()
        trained.train_from_iterator(PROSE, vocab_size=500, show_progress=False)
        return make(vocab=trained.get_vocab())
    if kind in ("GPT2", "Qwen2"):
        options = {
            "initial_alphabet": pre.ByteLevel.alphabet(),
            "special_tokens": ["<|endoftext|>"],
        }
        return make(**_trained(pre.ByteLevel(add_prefix_space=False), 500, **options))
    named = ["<unk>", "<s>", "</s>"] if kind == "Llama" else ["<pad>", "<eos>", "<bos>", "<unk>"]
    named += [f"<0x{byte:02X}>" for byte in range(256)]
    return make(**_trained(pre.Metaspace(), 500, special_tokens=named), add_bos_token=True)


def randomise(model):
    """Large weights, and norms and biases that are not neutral, so that each one counts."""
    torch.manual_seed(0)
    with torch.no_grad():
        for name, tensor in model.state_dict().items():
            if tensor.ndim > 1 and "bias" not in name:
                tensor.normal_(0, 0.8 / model.config.get_text_config().hidden_size ** 0.5)
            else:
                tensor.add_(torch.randn_like(tensor) * 0.2)
    return model.eval()


def auto_class(config):
    is_encoder = config.model_type == "bert"
    return transformers.AutoModel if is_encoder else transformers.AutoModelForCausalLM


def config_of(family, **changes):
    kind, _, own = FAMILIES[family]
    sizes = {key: value for key, value in {**SIZES, **own}.items() if value is not None}
    unset = {key: None for key in ("pad_token_id", "sliding_window") if key not in sizes}
    if kind != "Mistral":
        unset.pop("sliding_window", None)
    settings = json.loads(json.dumps({**sizes, **unset, **changes}))
    tokenizer = tokenizer_of(FAMILIES[family][1])
    ids = {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
    return getattr(transformers, f"{kind}Config")(**settings, **ids)


def save(family, folder, dtype=torch.float32, **changes):
    config = config_of(family, **changes)
    model = randomise(auto_class(config).from_config(config, attn_implementation="eager"))
    model.to(dtype).save_pretrained(folder)
    tokenizer_of(FAMILIES[family][1]).save_pretrained(folder)
    return folder


def load(folder):
    """It must find each of its weights, and no other."""
    config = transformers.AutoConfig.from_pretrained(folder)
    model, report = auto_class(config).from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
    )
    assert not [key for keys in report.values() for key in keys if "pooler" not in key]
    return model


def outputs(model, ids=IDS):
    """The logits, or an encoder's hidden states."""
    with torch.no_grad():
        return model(torch.tensor([ids]))[0][0].numpy()


def error(found, expected):
    """The largest, as a part of the largest value."""
    return np.abs(found.reshape(expected.shape) - expected).max() / np.abs(expected).max()


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))
