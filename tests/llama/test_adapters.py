"""PEFT's adapters, applied by llama.cpp."""

import peft
import pytest
import torch

from llama import families, llama
from llama.families import IDS, error, load, outputs
from llama.test_families import tolerance


def adapt(base, folder, **settings):
    config = peft.LoraConfig(
        **{"r": 4, "lora_alpha": 6, "target_modules": "all-linear", **settings}
    )
    model = peft.get_peft_model(load(base), config)
    torch.manual_seed(1)
    for name, tensor in model.named_parameters():
        if "lora_" in name:
            tensor.data.normal_(0, 0.05)
    model.save_pretrained(folder, save_embedding_layers=False)
    return model.eval()


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("llama", {"use_rslora": True}),
        ("llama", {"alpha_pattern": {"q_proj": 20}, "rank_pattern": {"k_proj": 2}}),
        ("llama", {"target_modules": ["embed_tokens", "lm_head"]}),
        ("qwen3.5", {}),
        ("phi3", {}),
        ("gemma3", {}),
        ("gemma4", {"exclude_modules": ["per_layer_model_projection"]}),
        ("gpt2", {"fan_in_fan_out": True}),
    ],
)
def test_llama_cpp_applies_it_as_peft_does(stfs, folder, tmp_path, family, settings):
    base = families.save(family, tmp_path / "base")
    expected = outputs(adapt(base, folder, **settings))
    assert error(outputs(load(base)), expected) > 0.01
    stfs.run("convert", base, "base.gguf")
    stfs.run("convert", folder, "adapter.gguf")
    views = stfs.mount(folder) / ".as/gguf"
    assert (views / "F32.gguf").read_bytes() == (tmp_path / "adapter.gguf").read_bytes()
    for kind, limit in (("F32", tolerance(family)), ("Q8_0", 0.02)):
        found = llama.logits(tmp_path / "base.gguf", IDS, lora=views / f"{kind}.gguf")
        assert error(found, expected) < limit


@pytest.mark.parametrize(
    ("family", "settings", "cause"),
    [
        ("llama", {"use_dora": True}, "DoRA"),
        ("llama", {"modules_to_save": ["norm"]}, "whole modules"),
        ("llama", {"trainable_token_indices": [5]}, "whole modules"),
        ("llama", {"lora_bias": True}, "biases"),
        (
            "qwen3-moe",
            {"target_modules": [], "target_parameters": ["mlp.experts.down_proj"]},
            "experts",
        ),
        ("gemma4", {}, "per_layer_model_projection"),
        ("llama-tied", {"target_modules": ["embed_tokens"]}, "embed_tokens"),
    ],
)
def test_what_llama_cpp_cannot_apply_is_refused(stfs, folder, tmp_path, family, settings, cause):
    adapt(families.save(family, tmp_path / "base"), folder, **settings)
    message = stfs.run("convert", folder, "adapter.gguf", code=2).output
    assert cause in message
    assert "stfs merge" in message
