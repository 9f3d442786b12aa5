"""What `stfs quantize` writes loads whole in its loader, as the model that it stands for."""

import gc
import shutil

import pytest
import torch
import transformers
from architectures.tiny import Architecture

from makers.model_types import add_older_keys, logits_of, mlx_logits_of
from makers.test_real_models import download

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
    architecture.save(folder)
    add_older_keys(folder)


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
    kind = write(MODELS[name], stfs, folder)
    if scheme == "nvfp4" and "experts" in name:
        assert "--vllm" in stfs.run("quantize", folder, scheme, code=2).stderr
    else:
        judge(stfs, kind, folder, step(scheme))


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
        [step("int8") + " *.layers.0.self_attn.o_proj.weight *.mlp.*_proj*", step("int8")],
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
