"""
Which schemes each type of model can be loaded in. `python -m makers.model_types TYPE...`, in
tests/, tries tiny models and prints their rows for src/quant/loaders.c.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import torch
import transformers
from architectures.tiny import DIFFUSERS, Architecture, small
from safetensors.torch import load_file
from transformers.models.auto import modeling_auto

TOKENS = [[5, 35, 82, 46, 31, 17]]
# The schemes of one kind go through the same code in their loader.
KINDS = {
    "FP8": ["fp8"],
    "PACKED": ["int4 --group 16", "nvfp4"],
    "BLOCKS": ["fp8-block --group 16"],
    "NF4": ["nf4"],
    "MLX": ["mlx-8 --group 32"],
    "FUSED": [],
}
_CLASSES = (
    modeling_auto.MODEL_MAPPING_NAMES
    | modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
    | modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
    | modeling_auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES
    | modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
)
_SIZES = {
    64: "hidden_size n_embd d_model dim embed_dim word_embed_proj_dim out_hidden_size "
    "pooler_hidden_size moe_intermediate_size shared_expert_intermediate_size "
    "shared_intermediate_size embedding_size",
    96: "intermediate_size d_ff ffn_dim encoder_ffn_dim decoder_ffn_dim hidden_dim "
    "ffn_hidden_size intermediate_size_mlp",
    32: "kv_lora_rank q_lora_rank",
    16: "head_dim d_kv qk_nope_head_dim qk_rope_head_dim v_head_dim rotary_dim",
    2: "num_hidden_layers n_layer n_layers num_layers encoder_layers decoder_layers depth "
    "num_decoder_layers",
    4: "num_experts num_local_experts n_routed_experts",
    # With weights this large, a wrong one anywhere shows in the logits.
    0.07: "initializer_range init_std",
}
_SIZE_OF = {key: size for size, keys in _SIZES.items() for key in keys.split()}
_LATENT = {"num_key_value_heads": 4, "num_experts_per_tok": 2, "num_hidden_layers": 2}
_LATENT |= {"qk_nope_head_dim": 32, "v_head_dim": 32}
_UNTIED = {"tie_word_embeddings": False}
_LINEAR = {"num_hidden_layers": 4}
_LINEAR |= {"linear_key_head_dim": 32, "linear_value_head_dim": 32}
_PER_LAYER = {"vocab_size_per_layer_input": 128, "hidden_size_per_layer_input": 32}
_PER_LAYER |= {"num_hidden_layers": 6, "global_head_dim": 32}
_PER_LAYER |= {"enable_moe_block": True, "num_experts": 4, "top_k_experts": 2}
_PER_LAYER |= {"moe_intermediate_size": 64}
_SECTIONS = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 3, 3]}
_SPECIAL = {
    **{
        name: {"head_dim": 16}
        for name in ["qwen3_moe", "glm4_moe", "hunyuan_v1_dense", "exaone4", "ministral"]
    },
    **dict.fromkeys(["deepseek_v2", "deepseek_v3", "glm4_moe_lite"], _LATENT),
    **dict.fromkeys(["qwen3_next", "qwen3_5_text", "qwen3_5_moe_text"], _LINEAR),
    **{name: {"text_config": _LINEAR} for name in ["qwen3_5", "qwen3_5_moe"]},
    **{
        name: _UNTIED | {"text_config": _UNTIED | {"rope_parameters": _SECTIONS}}
        for name in ["qwen2_vl", "qwen2_5_vl", "qwen3_vl", "qwen3_vl_moe"]
    },
    **{name: {"num_hidden_layers": 4} for name in ["olmo3", "cohere2"]},
    "mistral3": _UNTIED | {"text_config": _UNTIED},
    "gemma4": {"text_config": _PER_LAYER},
    "gemma4_text": _PER_LAYER,
    "nemotron": {"num_key_value_heads": 2, "head_dim": 16},
    "gemma3": {"text_config": {"num_hidden_layers": 6}},
    "gemma3_text": {"num_hidden_layers": 6},
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1},
    "phimoe": {"attention_bias": True, "lm_head_bias": True},
}


class Misread(Exception):
    pass


def widened(settings):
    """So that the groups divide every linear layer."""
    return {
        key: widened(value) if isinstance(value, dict) else _SIZE_OF.get(key, value)
        for key, value in settings.items()
    }


def architecture_of(model_type):
    for each in DIFFUSERS:
        if each.name == model_type:
            return each
    config = transformers.CONFIG_MAPPING[model_type]()
    settings = small(config)
    for own, part in [(settings, config), (settings.get("text_config"), config.get_text_config())]:
        if own and hasattr(part, "initializer_range"):
            own["initializer_range"] = None
    return Architecture(_CLASSES[model_type], widened(settings))


def logits_of(kind, folder):
    from compressed_tensors.quantization import disable_quantization

    model, report = kind.from_pretrained(folder, device_map="cpu", output_loading_info=True)
    assert not any(report.values()), report
    inputs = {"input_ids": torch.tensor(TOKENS)}
    if model.config.is_encoder_decoder:
        inputs["decoder_input_ids"] = inputs["input_ids"]
    if model.main_input_name == "input_features":
        del inputs["input_ids"]
        inputs["input_features"] = torch.arange(80 * 128).reshape(1, 80, 128).sin().bfloat16()
    with torch.no_grad():
        # The first call unpacks the weights. Only then can the rounding of activations be left out.
        model(**inputs)
        model.apply(disable_quantization)
        return model(**inputs)[0].float()


def mlx_logits_of(_, folder):
    import mlx.core as mx
    from mlx_lm.utils import load_model

    model, _ = load_model(folder)
    return torch.tensor(model(mx.array(TOKENS)[:, :3]).astype(mx.float32).tolist())


def weights_in_diffusers(kind, folder):
    """It asks for a GPU, but loads without one."""
    from bitsandbytes.functional import dequantize_4bit
    from diffusers.quantizers.bitsandbytes import BnB4BitDiffusersQuantizer

    with mock.patch.object(BnB4BitDiffusersQuantizer, "validate_environment"):
        model, report = kind.from_pretrained(
            folder, torch_dtype=torch.bfloat16, device_map={"": "cpu"}, output_loading_info=True
        )
    assert not any(report.values()), report
    return {
        name: dequantize_4bit(each.data, each.quant_state) if hasattr(each, "quant_state") else each
        for name, each in model.named_parameters()
    }


def add_older_keys(folder):
    """Real models have these, and mlx-lm reads them."""
    config = json.loads((folder / "config.json").read_text())
    older = {"rope_theta": 10000.0, "vocab_size": 128, "rotary_dim": 16, "rope_scaling": None}
    older |= {"shared_intermediate_size": 0, "num_experts": config.get("num_local_experts", 0)}
    older |= {"partial_rotary_factor": 0.5, "rotary_pct": 0.25, "rotary_emb_base": 10000}
    if config["model_type"] == "deepseek_v2":
        older["rope_scaling"] = {"type": "yarn", "factor": 1.0}
    if "text_config" in config:
        config["text_config"] = older | config["text_config"]
    (folder / "config.json").write_text(json.dumps(older | config))


def stfs(*arguments):
    done = subprocess.run([os.environ["STFS"], *arguments], capture_output=True, text=True)
    if done.returncode:
        raise Misread(done.stderr.strip())


def compare(found, expected, tolerance):
    gap = (found - expected).norm() / expected.norm()
    if not gap < tolerance:
        raise Misread(f"WRONG: the logits differ by {gap:.1%}")


def check(architecture, source, scheme):
    """Raises unless its loader reads the result as the model that it stands for."""
    with tempfile.TemporaryDirectory(dir=source.parent) as scratch:
        output, dense = Path(scratch, "output"), Path(scratch, "dense")
        shutil.copytree(source, output)
        if scheme.startswith("mlx"):
            # In F32, as its experts need on a CPU. The source is a measure too, since mlx-lm tells
            # by the names of the tensors whether it has converted a model already.
            add_older_keys(output)
            expected = mlx_logits_of(None, output)
            stfs("quantize", output, *scheme.split(), "--untried", "--commit")
            stfs("convert", output, dense, "-o", "dequantize")
            found = mlx_logits_of(None, output)
            compare(found, expected, 0.15)
            return compare(found, mlx_logits_of(None, dense), 0.02)
        stfs("cast", output, "bf16", "--commit")
        stfs("quantize", output, *scheme.split(), "--untried", "--commit")
        stfs("convert", output, dense, "-o", "dequantize")
        kind = architecture.kind
        if architecture.is_of_diffusers:
            found = weights_in_diffusers(kind, output)
            for name, weight in weights_in_diffusers(kind, dense).items():
                assert torch.equal(found[name], weight), name
            return None
        return compare(logits_of(kind, output), logits_of(kind, dense), 0.03)


def faults_of(model_type, folder, kinds=KINDS):
    """For each kind of scheme, why it fails, or None."""
    architecture = architecture_of(model_type)
    architecture.save(folder, _SPECIAL.get(model_type))
    shapes = {name: each.shape for name, each in load_file(folder / architecture.weights).items()}
    fused = [
        f"--except {name}"
        for name, shape in shapes.items()
        if len(shape) == 3 and ("experts" in name or "moe" in name)
    ]
    faults = dict.fromkeys(kinds)
    for kind in kinds:
        if kind == "FUSED":
            faults[kind] = None if fused else "it has no experts in one tensor"
            continue
        # stfs writes nvfp4 experts only for vLLM.
        has_experts = kind == "PACKED" and any(".experts." in name for name in shapes)
        schemes = ["int4 --group 16", "mxfp4"] if has_experts else KINDS[kind]
        try:
            for scheme in schemes:
                check(architecture, folder, " ".join([scheme, *fused]))
        except (Exception, SystemExit) as error:  # Loaders refuse a model in many ways.
            faults[kind] = f"{scheme}: {type(error).__name__}: {error}"
    return faults


def main():
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    for model_type in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as scratch:
            try:
                faults = faults_of(model_type, Path(scratch, "source"))
            except Exception as error:  # Not every class can be built small.
                faults = dict.fromkeys(KINDS, f"not built: {error}")
        print(model_type, " | ".join(kind for kind, fault in faults.items() if not fault))
        for fault in set(faults.values()) - {None}:
            print(f"    {fault[:220]!r}")
        sys.stdout.flush()


if __name__ == "__main__":
    main()
