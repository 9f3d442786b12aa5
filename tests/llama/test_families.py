"""Each family, there and back, judged by llama.cpp, llama-quantize and transformers."""

import json

import gguf
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from llama import families, llama
from llama.families import FAMILIES, IDS, error, load, outputs

# ggml takes GELU from a table of F16, and for BERT it is tanh's approximation too.
TOLERANCES = {"gemma": 3e-3, "gpt2": 1e-3, "bert": 1e-3}


def tolerance(family):
    return next((limit for start, limit in TOLERANCES.items() if family.startswith(start)), 2e-5)


def run(family, path, ids=IDS, **options):
    return (llama.embeddings if family == "bert" else llama.logits)(path, ids, **options)


def tensors_of(path):
    return {t.name: (t.tensor_type.name, t.data.tobytes()) for t in gguf.GGUFReader(path).tensors}


@pytest.mark.parametrize("family", FAMILIES)
def test_llama_cpp_and_the_way_back_compute_the_same(stfs, folder, tmp_path, family):
    expected = outputs(load(families.save(family, folder)))
    stfs.run("convert", folder, "model.gguf")
    view = stfs.mount(folder) / ".as/gguf/F32.gguf"
    assert view.read_bytes() == (tmp_path / "model.gguf").read_bytes()
    assert error(run(family, view), expected) < tolerance(family)

    texts = [line for line in families.PROSE[:40] if line.isascii() and line]
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    assert llama.tokens(view, texts, add_special=True) == tokenizer(texts).input_ids

    stfs.run("diff", folder, "model.gguf")
    stfs.run("convert", "model.gguf", "back", "-o", "dequantize")
    assert error(outputs(load(tmp_path / "back")), expected) < 1e-5
    again = transformers.AutoTokenizer.from_pretrained(tmp_path / "back")
    assert again(texts).input_ids == tokenizer(texts).input_ids
    if hasattr(before := load(folder).config, "rope_parameters"):
        after = transformers.AutoConfig.from_pretrained(tmp_path / "back")
        assert after.rope_parameters.get("rope_type") == before.rope_parameters.get("rope_type")


def test_long_rope_takes_its_other_factors_in_a_long_text(stfs, folder, tmp_path):
    ids = IDS * 6
    expected = outputs(load(families.save("phi3-long", folder)), ids)
    stfs.run("convert", folder, "model.gguf")
    assert error(llama.logits(tmp_path / "model.gguf", ids), expected) < 1e-4


@pytest.mark.parametrize(
    ("family", "changes"),
    [("mistral", {}), ("mistral", {"layer_types": families.PAIR}), ("phi3", {})],
)
def test_the_context_ends_at_a_window_that_llama_cpp_ignores(
    stfs, folder, tmp_path, family, changes
):
    families.edit_config(families.save(family, folder), sliding_window=24, **changes)
    assert "ends at 24 tokens" in stfs.run("convert", folder, "model.gguf").stderr
    assert (
        stfs.run(
            "meta", "model.gguf", f"{family.replace('mistral', 'llama')}.context_length"
        ).stdout
        == "24\n"
    )
    found, expected = llama.logits(tmp_path / "model.gguf", IDS), outputs(load(folder))
    assert error(found[:24], expected[:24]) < 2e-5 < error(found[24], expected[24])


WIDE = {"hidden_size": 256, "intermediate_size": 256}


@pytest.mark.parametrize(
    ("family", "changes", "types"),
    [
        ("llama", dict(num_hidden_layers=9, **WIDE), "F16 BF16 Q8_0 Q4_0 Q4_K_M Q5_K_M Q6_K"),
        ("llama-tied", {"hidden_size": 96, "intermediate_size": 256}, "Q4_0 Q4_K_M Q5_K_M Q6_K"),
        ("llama", {"hidden_size": 256, "intermediate_size": 40}, "Q4_K_M"),
        (
            "llama",
            {"num_hidden_layers": 80, "head_dim": 8, "hidden_size": 256, "intermediate_size": 32},
            "Q4_K_M",
        ),
        ("mixtral", WIDE, "Q4_0 Q4_K_M"),
        ("qwen3.5-moe", {"hidden_size": 256, "moe_intermediate_size": 256}, "Q4_K_M"),
        ("gemma4", WIDE, "Q4_K_M"),
        ("gemma4-moe", dict(moe_intermediate_size=256, **WIDE), "Q4_K_M"),
        ("gpt-oss", WIDE, "Q4_K_M"),
        ("gpt2", {"hidden_size": 256}, "Q4_K_M"),
        ("bert", WIDE, "Q5_K_M"),
    ],
)
def test_each_type_has_the_bytes_of_llama_quantize(stfs, folder, tmp_path, family, changes, types):
    views = stfs.mount(families.save(family, folder, torch.bfloat16, **changes)) / ".as/gguf"
    stfs.run("convert", folder, "dense.gguf")
    for kind in types.split():
        theirs = tensors_of(llama.quantize(views / "F32.gguf", tmp_path / "theirs.gguf", kind))
        ours = tensors_of(views / f"{kind}.gguf")
        assert {name: ours[name][0] for name in ours} == {name: theirs[name][0] for name in theirs}
        assert [name for name in ours if ours[name] != theirs[name]] == []
    stfs.run("convert", "dense.gguf", "again.gguf", "--dtype", kind)
    assert (tmp_path / "again.gguf").read_bytes() == (views / f"{kind}.gguf").read_bytes()


@pytest.mark.parametrize("family", ["mixtral", "qwen3-moe"])
def test_fused_experts_give_the_same_file(stfs, folder, tmp_path, family):
    load(families.save(family, folder)).save_pretrained(
        tmp_path / "fused", save_original_format=False
    )
    assert any("gate_up_proj" in name for name in load_file(tmp_path / "fused/model.safetensors"))
    stfs.sh('cp "$1"/tok* fused; stfs convert "$1" a.gguf; stfs convert fused b.gguf', folder)
    assert (tmp_path / "a.gguf").read_bytes() == (tmp_path / "b.gguf").read_bytes()


@pytest.mark.parametrize(
    ("family", "kind", "vision"),
    [
        ("gemma3", "Gemma3", {"num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32}),
        ("mistral", "Mistral3", {"num_hidden_layers": 1, "num_attention_heads": 2, "head_dim": 8}),
        ("gemma4", "Gemma4", {"num_hidden_layers": 1, "position_embedding_size": 16}),
        ("qwen3.5", "Qwen3_5", {"depth": 1, "num_heads": 2, "out_hidden_size": 64}),
    ],
)
def test_a_model_with_a_vision_tower_gives_its_text_model(
    stfs, folder, tmp_path, family, kind, vision
):
    config = getattr(transformers, f"{kind}Config")(
        text_config=families.config_of(family).to_dict(),
        vision_config=dict(hidden_size=16, intermediate_size=16, **vision),
    )
    auto = transformers.AutoModelForImageTextToText
    model = families.randomise(auto.from_config(config, attn_implementation="eager"))
    model.save_pretrained(folder)
    families.tokenizer_of(FAMILIES[family][1]).save_pretrained(folder)
    assert "left out" in stfs.run("convert", folder, "model.gguf").stderr
    assert error(llama.logits(tmp_path / "model.gguf", IDS), outputs(model)) < tolerance(family)


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        ("llama", {"hidden_act": "gelu"}),
        ("llama", {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0}}),
        ("llama", {"rope_scaling": {"rope_type": "linear", "factor": 2.0}}),
        ("llama", {"partial_rotary_factor": 0.5}),
        ("llama", {"residual_multiplier": 0.5}),
        ("llama", {"is_causal": False}),
        ("qwen2", {"use_sliding_window": True}),
        ("qwen2", families.scaled("yarn", beta_fast=8.0)),
        ("qwen3", {"attention_bias": True}),
        ("qwen3-moe", {"norm_topk_prob": False}),
        ("qwen3-moe", {"mlp_only_layers": [0]}),
        ("qwen3.5", {"linear_value_head_dim": 8}),
        ("qwen3.5", {"output_gate_type": "sigmoid"}),
        ("gemma2", {"query_pre_attn_scalar": 256}),
        ("gemma2", {"final_logit_softcapping": None}),
        ("gemma3", {"layer_types": families.PAIR[::-1] * 2}),
        ("gemma3", {"use_bidirectional_attention": True}),
        ("gemma4", {"num_kv_shared_layers": 1}),
        ("gpt-oss", families.scaled("yarn", truncate=False)),
        ("gpt-oss", {"swiglu_limit": 5.0}),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}),
        ("gpt2", {"scale_attn_weights": False}),
        ("bert", {"position_embedding_type": "relative_key"}),
        ("bert", {"is_decoder": True}),
    ],
    ids=lambda value: value if isinstance(value, str) else next(iter(value)),
)
def test_what_gguf_cannot_express_is_refused_by_name(stfs, folder, family, changes):
    families.edit_config(families.save(family, folder), **changes)
    ((key, value),) = changes.items()
    message = stfs.run("convert", "-n", folder, "model.gguf", code=2).output
    names = [list(value)[-1], value["rope_type"]] if key == "rope_parameters" else [key]
    assert any(name in message for name in names)


def test_an_old_bert_with_its_language_head(stfs, folder, tmp_path):
    expected = outputs(load(families.save("bert", folder)))
    stfs.sh("""
        stfs rename models '(.*LayerNorm).weight' 'bert.\\1.gamma'
        stfs rename models '(.*LayerNorm).bias' 'bert.\\1.beta'
        stfs rename models '^(e|pooler)' 'bert.\\1'
        stfs set models cls.predictions.bias bert.pooler.dense.bias --commit -o accept=all
    """)
    assert "bert.embeddings.LayerNorm.gamma" in load_file(folder / "model.safetensors")
    assert "left out" in stfs.run("convert", folder, "model.gguf").stderr
    assert error(run("bert", tmp_path / "model.gguf"), expected) < tolerance("bert")


def test_mlx_s_qwen_is_not_taken_for_that_of_transformers(stfs, folder):
    """It has the same names, but its norms are shifted already. Only this shape tells."""
    path = families.save("qwen3.5", folder) / "model.safetensors"
    tensors = load_file(path)
    turned = {name: tensors[name].mT.contiguous() for name in tensors if "conv1d" in name}
    save_file(tensors | turned, path)
    assert "conv1d" in stfs.run("convert", folder, "model.gguf", code=2).output


def test_a_decoder_without_a_head_gives_embeddings(stfs, folder, tmp_path):
    model = load(families.save("qwen2", tmp_path / "whole")).model
    model.save_pretrained(folder)
    families.tokenizer_of("Qwen2").save_pretrained(folder)
    assert "lm_head" in stfs.run("convert", folder, "model.gguf", code=2).output
    (folder / "modules.json").write_text('[{"type": "models.Pooling", "path": "pool"}]')
    (folder / "pool").mkdir()
    (folder / "pool/config.json").write_text('{"pooling_mode_lasttoken": true}')
    stfs.run("convert", folder, "model.gguf")
    assert error(llama.embeddings(tmp_path / "model.gguf", IDS), outputs(model)[-1]) < 2e-5


def as_fp8(name, weight):
    scales = torch.rand([-(-length // 128) for length in weight.shape]) + 0.5
    return {name: weight.to(torch.float8_e4m3fn), f"{name}_scale_inv": scales}


def as_mxfp4(name, weight):
    experts, inputs, outputs = weight.shape
    blocks = torch.randint(256, (experts, outputs, inputs // 32, 16), dtype=torch.uint8)
    scales = torch.randint(120, 123, blocks.shape[:-1], dtype=torch.uint8)
    return {f"{name}_blocks": blocks, f"{name}_scales": scales}


@pytest.mark.parametrize(
    ("family", "ending", "quantise", "settings"),
    [
        ("llama", "_proj.weight", as_fp8, {"quant_method": "fp8", "weight_block_size": [128, 128]}),
        ("gpt-oss", "_proj", as_mxfp4, {"quant_method": "mxfp4"}),
    ],
)
def test_a_dequantised_model_converts(stfs, folder, tmp_path, family, ending, quantise, settings):
    path = families.save(family, folder, torch.bfloat16, **WIDE) / "model.safetensors"
    tensors = {}
    for name, tensor in load_file(path).items():
        tensors |= quantise(name, tensor) if name.endswith(ending) else {name: tensor}
    save_file(tensors, path, {"format": "pt"})
    families.edit_config(folder, quantization_config=settings)
    assert "-o dequantize" in stfs.run("convert", folder, "model.gguf", code=2).output
    stfs.run("convert", folder, "plain", "-o", "dequantize")
    stfs.run("convert", folder, "model.gguf", "--dtype", "F32", "-o", "dequantize")
    assert error(run(family, tmp_path / "model.gguf"), outputs(load(tmp_path / "plain"))) < 2e-5
    views = stfs.mount(folder, "dequantize", "ro") / ".as/gguf"
    assert (views / "F32.gguf").read_bytes() == (tmp_path / "model.gguf").read_bytes()
    stfs.run("convert", stfs.mount(folder), "live.gguf", "--dtype", "F32", "-o", "dequantize")
    assert (tmp_path / "live.gguf").read_bytes() == (tmp_path / "model.gguf").read_bytes()


@pytest.mark.parametrize("divisors", ["llama3", "other"])
def test_the_way_back_explains_the_divisors_of_another_writer(stfs, folder, tmp_path, divisors):
    fast = 4.0 if divisors == "llama3" else 2.5
    rope = families.scaled("llama3", low_freq_factor=1.0, high_freq_factor=fast)
    expected = outputs(load(families.save("llama", folder, **rope)))
    stfs.sh("""
        stfs convert models model.gguf
        stfs meta model.gguf --remove 'stfs.*' --commit
        stfs convert model.gguf back -o dequantize
    """)
    kind = json.loads((tmp_path / "back/config.json").read_text())["rope_scaling"]["rope_type"]
    assert kind == ("llama3" if divisors == "llama3" else "longrope")
    assert error(outputs(load(tmp_path / "back")), expected) < 1e-5
