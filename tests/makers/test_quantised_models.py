"""What `stfs quantize` writes loads whole in its loader, as the model that it stands for."""

import gc
import json
import shutil

import pytest
import torch
import transformers
from architectures.tiny import TRANSFORMERS, Architecture

from makers.test_real_models import download

TOKENS = [[5, 35, 82, 46, 31, 17]]
FOR_TRANSFORMERS = ["fp8", "int8", "int4", "nvfp4", "mxfp4", "fp8-block", "nf4"]
GROUPS = dict.fromkeys(["int8", "int4", "fp8-block", "mlx-4", "mlx-8"], "--group 32")

WIDE = {"hidden_size": 64, "intermediate_size": 128, "head_dim": 16, "num_hidden_layers": 2}
EXPERTS = WIDE | {"moe_intermediate_size": 64, "shared_expert_intermediate_size": 64}
TOWERS = {"text_config": WIDE | {"num_hidden_layers": 6}, "vision_config": {"num_hidden_layers": 1}}
MODELS = {
    "untied": Architecture("LlamaForCausalLM", WIDE),
    "experts": Architecture("Qwen3MoeForCausalLM", EXPERTS),
    "shared experts": Architecture("Qwen2MoeForCausalLM", EXPERTS),
    "renamed experts": Architecture("MixtralForCausalLM", WIDE),
    "multimodal": Architecture("Gemma3ForConditionalGeneration", TOWERS),
}


def write(architecture, stfs, folder):
    architecture.save(folder)
    stfs.run("cast", folder, "bf16", "--commit")
    return architecture.kind


def write_for_mlx(architecture, folder):
    """In F32, as its kernels for experts need on a CPU, and with the older keys that it reads."""
    config = architecture.save(folder)
    older = {"rope_theta": 10000.0, "vocab_size": 128, "num_experts": 6}
    older |= {"shared_intermediate_size": 0, "rotary_dim": 16}
    yarn = {"type": "yarn", "factor": 1.0, "original_max_position_embeddings": 64}
    older |= {"rope_scaling": yarn} if "DeepseekV2" in architecture.name else {}
    older |= (
        {"rope_scaling": None, "partial_rotary_factor": 0.5} if "Glm" in architecture.name else {}
    )
    (folder / "config.json").write_text(json.dumps(older | config))


def logits_of(kind, folder):
    from compressed_tensors.quantization import disable_quantization

    model, report = kind.from_pretrained(folder, device_map="cpu", output_loading_info=True)
    assert not any(report.values()), report
    inputs = {"input_ids": torch.tensor(TOKENS)}
    if model.config.is_encoder_decoder:
        inputs["decoder_input_ids"] = inputs["input_ids"]
    with torch.no_grad():
        # The first call unpacks the weights. Only then can the rounding of activations be left out.
        model(**inputs)
        model.apply(disable_quantization)
        return model(**inputs)[0].float()


def mlx_logits_of(_, folder):
    import mlx.core as mx
    from mlx_lm.utils import load_model

    model, _ = load_model(folder)
    return torch.tensor(model(mx.array(TOKENS)[:, :2]).astype(mx.float32).tolist())


def judge(stfs, kind, source, *steps, run=logits_of):
    """The loader's logits are those of the dense model, as near as BF16 has them."""
    output, dense = stfs.root / "output", stfs.root / "dense"
    for step in steps:
        verb, *arguments = step.split()
        stfs.run(verb, source, *arguments, "-o", f"output={output}")
    stfs.run("commit", source, "-o", f"output={output}")
    found = run(kind, output)
    stfs.run("convert", output, dense, "-o", "dequantize")
    expected = run(kind, dense)
    assert (found - expected).norm() < 0.02 * expected.norm()
    shutil.rmtree(output)
    shutil.rmtree(dense)


def step(scheme, groups=GROUPS):
    return f"quantize {scheme} {groups.get(scheme, '')}"


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("scheme", FOR_TRANSFORMERS)
def test_transformers_loads_it(stfs, folder, scheme, name):
    judge(stfs, write(MODELS[name], stfs, folder), folder, step(scheme))


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("scheme", ["mlx-4", "mlx-8"])
def test_mlx_loads_it(stfs, folder, scheme, name):
    write_for_mlx(MODELS[name], folder)
    judge(stfs, None, folder, step(scheme), run=mlx_logits_of)


@pytest.mark.parametrize("name", ["untied", "experts", "multimodal"])
@pytest.mark.parametrize(
    "steps",
    [
        ["quantize fp8 *.layers.1.self_attn.?_proj.weight", step("int4")],
        [step("int8"), "dequantize *.layers.0.self_attn.o_proj.weight"],
        [step("int8") + " *.layers.0.self_attn.o_proj.weight", step("int8")],
        [step("fp8-block") + " --except *.layers.1.*"],
        [step("int4") + " --except *.layers.1.self_attn.*"],
        ["quantize fp8 --except *.layers.1.*"],
        ["quantize nf4 --except *.layers.1.*"],
    ],
    ids=", ".join,
)
def test_steps_mix(stfs, folder, name, steps):
    judge(stfs, write(MODELS[name], stfs, folder), folder, *steps)


def test_a_glob_takes_a_head_or_an_embedding(stfs, folder):
    kind = write(MODELS["untied"], stfs, folder)
    judge(stfs, kind, folder, "quantize fp8 *")


def test_steps_mix_for_mlx(stfs, folder):
    write_for_mlx(MODELS["experts"], folder)
    steps = [step("mlx-8") + " *embed_tokens* *.0.self_attn.*", step("mlx-4")]
    judge(stfs, None, folder, *steps, run=mlx_logits_of)


@pytest.mark.parametrize("scheme", [*FOR_TRANSFORMERS, "mlx-4"])
def test_a_real_model(stfs, scheme):
    source = download("HuggingFaceTB/SmolLM2-135M-Instruct")
    run = mlx_logits_of if scheme == "mlx-4" else logits_of
    groups = dict.fromkeys(GROUPS, "--group 64")
    judge(stfs, transformers.LlamaForCausalLM, source, step(scheme, groups), run=run)


def test_gpt2_in_nf4(stfs):
    judge(stfs, transformers.GPT2LMHeadModel, download("distilbert/distilgpt2"), "quantize nf4")


def test_a_candidate_loads_from_the_mount(stfs, folder):
    kind = write(MODELS["experts"], stfs, folder)
    mnt = stfs.mount(folder)
    stfs.run("quantize", mnt, "fp8")
    found = logits_of(kind, mnt / ".as/model")
    gc.collect()  # The model has the mount's files mapped.
    mnt.umount()
    assert torch.equal(found, logits_of(kind, folder))


NOT_OF_TEXT = ("Image", "CTC", "Whisper", "CLIPModel", "Siglip", "Dinov2", "VLFor")
OF_TEXT = [each for each in TRANSFORMERS if not any(word in each.name for word in NOT_OF_TEXT)]


@pytest.mark.parametrize("architecture", OF_TEXT, ids=lambda each: each.name)
def test_an_architecture_loads_or_is_refused(stfs, folder, architecture):
    sizes = {"intermediate_size": 64, "moe_intermediate_size": 32}
    sizes |= {"head_dim": 4} if "DeepseekV3" in architecture.name else {}
    config = architecture.kind.config_class
    architecture.save(folder, {k: v for k, v in sizes.items() if hasattr(config(), k)})
    for arguments in ["int8 --group 16", "fp8", "nf4"]:
        result = stfs.run("quantize", "-n", folder, *arguments.split(), code=(0, 2))
        if result.returncode == 0:
            judge(stfs, architecture.kind, folder, f"quantize {arguments}")
        print(architecture.name, arguments, result.stderr)


@pytest.mark.parametrize(
    "name", ["DeepseekV2", "DeepseekV3", "Ernie4_5_Moe", "Glm4Moe", "MiniMaxM2", "Olmoe", "Phimoe"]
)
def test_mlx_finds_the_experts(stfs, folder, name):
    latent = {"kv_lora_rank": 32, "q_lora_rank": 32, "qk_nope_head_dim": 32, "v_head_dim": 32}
    settings = EXPERTS | {"num_key_value_heads": 4, "num_experts_per_tok": 2}
    settings |= latent if "Deepseek" in name else {}
    settings |= {"attention_bias": True, "lm_head_bias": True} if name == "Phimoe" else {}
    write_for_mlx(Architecture(f"{name}ForCausalLM", settings), folder)
    judge(stfs, None, folder, step("mlx-8"), run=mlx_logits_of)
