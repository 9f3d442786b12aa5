"""`stfs merge` against PEFT, diffusers and mergekit."""

import copy
import importlib
import os
import subprocess
import sys

import diffusers
import peft
import pytest
import tokenizers
import torch
import transformers
from mergekit.config import MergeConfiguration
from mergekit.merge import run_merge
from mergekit.options import MergeOptions
from safetensors.torch import load_file, save_file

from support import corpus

# PEFT would import it inside a test, whose frame it then keeps, with the mount's mapped files.
importlib.import_module("gptqmodel")

DOWNLOAD = """
from huggingface_hub import snapshot_download
wanted = ["config.json", "model.safetensors"]
print(snapshot_download("openai-community/gpt2", allow_patterns=wanted))
"""


def shaken(model, seed, spread=0.05):
    """New adapters are zeros, and new models' norms all alike, which would test nothing."""
    torch.manual_seed(seed)
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.requires_grad:
                parameter.add_(spread * torch.randn_like(parameter))
    return model


def llama(seed=0, biases=True):
    config = transformers.LlamaConfig(
        vocab_size=96, hidden_size=32, intermediate_size=80, num_hidden_layers=2,
        num_attention_heads=4, attention_bias=biases,
    )  # fmt: skip
    torch.manual_seed(0)
    return shaken(transformers.LlamaForCausalLM(config), seed)


def gpt2():
    config = transformers.GPT2Config(vocab_size=96, n_embd=32, n_layer=2, n_head=4, n_positions=32)
    return shaken(transformers.GPT2LMHeadModel(config), 0)


def convnext():
    config = transformers.ConvNextConfig(num_stages=2, hidden_sizes=[8, 16], depths=[1, 1])
    return shaken(transformers.ConvNextModel(config), 0)


def assert_same_weights(actual, expected, **tolerance):
    assert actual.keys() <= expected.keys()
    torch.testing.assert_close(actual, {name: expected[name] for name in actual}, **tolerance)


CONVOLUTIONS = ["patch_embeddings", "downsampling_layer.1", "pwconv1"]
ADAPTERS = {
    "every linear layer": (llama, {"target_modules": "all-linear"}),
    "rslora and patterns": (
        llama,
        {
            "target_modules": "all-linear",
            "use_rslora": True,
            "rank_pattern": {"q_proj": 2, r"layers\.1\..*": 6},
            "alpha_pattern": {"0.mlp.up_proj": 3, r"^model\.layers\.\d+\.self_attn\.[kv]_proj": 40},
        },
    ),
    "embeddings": (llama, {"target_modules": ["embed_tokens", "lm_head"]}),
    "DoRA": (llama, {"target_modules": ["embed_tokens", "o_proj", "up_proj"], "use_dora": True}),
    "saved modules": (llama, {"modules_to_save": ["lm_head", "norm"], "bias": "all"}),
    "lora_bias": (llama, {"lora_bias": True}),
    "VeLoRA": (llama, {"velora_config": {"num_groups": 4}}),
    "MonteCLoRA": (llama, {"monteclora_config": {}}),
    "NoRA": (llama, {"init_lora_weights": "nora"}),
    "GPT-2": (gpt2, {"target_modules": ["c_attn", "c_proj", "c_fc"]}),
    "GPT-2's squares": (gpt2, {"target_modules": ["attn.c_proj"], "use_dora": True}),
    "GPT-2's embeddings": (gpt2, {"target_modules": ["wpe", "c_proj"]}),
    "convolutions": (convnext, {"target_modules": CONVOLUTIONS}),
    "convolutions with DoRA": (convnext, {"target_modules": CONVOLUTIONS, "use_dora": True}),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", ADAPTERS)
def test_peft_s_merge_and_unload(stfs, folder, case):
    make, settings = ADAPTERS[case]
    base = make()
    base.save_pretrained(folder / "base")
    config = peft.LoraConfig(r=4, lora_alpha=12, **settings)
    shaken(peft.get_peft_model(copy.deepcopy(base), config), 1).save_pretrained(folder / "lora")
    expected = peft.PeftModel.from_pretrained(base, folder / "lora").merge_and_unload()

    mnt = stfs.mount(folder / "base")
    stfs.run("merge", mnt, "--lora", folder / "lora")
    actual = load_file(mnt / ".as/model/model.safetensors")
    assert_same_weights({name: actual[name].clone() for name in actual}, expected.state_dict())


SMALL = {"vocab_size": 96, "hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 4}
SMALL |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "tie_word_embeddings": True}
NARROW = {"intermediate_size": 48, "num_key_value_heads": 2, "head_dim": 8}
TIED = {"llama": NARROW, "gemma2": NARROW, "gpt2": {}, "opt": {"ffn_dim": 48}, "bloom": {}}


def wrappings(embedding):
    yield {"target_modules": [embedding]}
    yield {"target_modules": ["lm_head"]}
    yield {"target_modules": [embedding, "lm_head"], "use_dora": True}
    yield {"target_modules": "all-linear", "modules_to_save": [embedding]}
    yield {"target_modules": "all-linear", "modules_to_save": ["lm_head"]}
    if embedding == "embed_tokens":
        yield {"target_modules": [embedding], "ensure_weight_tying": True}
        yield {"modules_to_save": [embedding], "ensure_weight_tying": True}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", TIED)
def test_a_tied_model_gives_the_live_adapter_s_logits(stfs, folder, kind):
    """merge_and_unload is no judge here: it adds a LoRA of either side to both."""
    load, tokens = transformers.AutoModelForCausalLM.from_pretrained, torch.tensor([[5, 17, 3, 90]])
    config = transformers.AutoConfig.for_model(kind, **SMALL, **TIED[kind])
    base = shaken(transformers.AutoModelForCausalLM.from_config(config), 0)
    base.save_pretrained(folder / "base")
    (name,) = (
        name for name, module in base.named_modules() if module is base.get_input_embeddings()
    )
    for index, settings in enumerate(wrappings(name.split(".")[-1])):
        lora, out = folder / f"lora{index}", folder / f"out{index}"
        live = peft.get_peft_model(load(folder / "base"), peft.LoraConfig(r=4, **settings))
        shaken(live, 1).eval().save_pretrained(lora)
        stfs.run("merge", folder / "base", "--lora", lora, "-o", f"output={out}")
        stfs.run("commit", folder / "base", "-o", f"output={out}")
        merged, report = load(out, output_loading_info=True)
        assert not any(report.values())
        assert merged.config.tie_word_embeddings == ("ensure_weight_tying" in settings)
        torch.testing.assert_close(merged(tokens).logits, live(tokens).logits, rtol=1e-4, atol=1e-4)


def test_the_merged_model_chats_as_the_adapter_was_trained_to(stfs, folder):
    words = tokenizers.models.WordLevel({"a": 0, "<end>": 1, "<turn>": 2}, "a")
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer(words), eos_token="<end>", chat_template="old"
    )
    llama().save_pretrained(folder / "base")
    tokenizer.save_pretrained(folder / "base")
    (folder / "base/special_tokens_map.json").write_text('{"eos_token": "<end>"}')
    peft.get_peft_model(llama(), peft.LoraConfig()).save_pretrained(folder / "lora")
    tokenizer.eos_token, tokenizer.chat_template = "<turn>", "{{ messages[0].content + eos_token }}"
    tokenizer.save_pretrained(folder / "lora", save_jinja_files=False)

    stfs.run("merge", folder / "base", "--lora", folder / "lora")
    stfs.run("commit", folder / "base")
    merged = transformers.AutoTokenizer.from_pretrained(folder / "base")
    assert (
        merged.apply_chat_template([{"role": "user", "content": "a"}], tokenize=False) == "a<turn>"
    )


@pytest.mark.parametrize("config", corpus.files("adapters", "peft-gpt2/adapter_config.json"))
def test_a_trained_adapter_gives_peft_s_logits(stfs, folder, config):
    online = {**os.environ, "HF_HUB_OFFLINE": "0"}
    base = subprocess.check_output([sys.executable, "-c", DOWNLOAD], env=online, text=True).strip()
    tokens = torch.tensor([[464, 3139, 286, 4881, 318]])
    model = transformers.GPT2LMHeadModel.from_pretrained(base)
    plain = model(tokens).logits
    expected = peft.PeftModel.from_pretrained(model, config.parent)(tokens).logits
    assert (expected - plain).abs().max() > 0.1

    mnt = stfs.mount(base, f"output={folder}/merged")
    stfs.run("merge", mnt, "--lora", config.parent)
    actual = transformers.GPT2LMHeadModel.from_pretrained(mnt / ".as/model")(tokens).logits
    torch.testing.assert_close(actual, expected, rtol=1e-5, atol=1e-4)


@pytest.fixture
def pipeline(folder):
    torch.manual_seed(0)
    unet = diffusers.UNet2DConditionModel(
        block_out_channels=(8, 16), layers_per_block=1, norm_num_groups=4, cross_attention_dim=16,
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"), attention_head_dim=4,
        up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"), sample_size=64,
    )  # fmt: skip
    text = transformers.CLIPTextConfig(
        vocab_size=50, hidden_size=16, intermediate_size=24, num_hidden_layers=2,
        num_attention_heads=2,
    )  # fmt: skip
    made = diffusers.StableDiffusionPipeline(
        vae=diffusers.AutoencoderKL(block_out_channels=(4,), norm_num_groups=2),
        text_encoder=transformers.CLIPTextModel(text), tokenizer=None, unet=unet,
        scheduler=diffusers.DDIMScheduler(steps_offset=1, clip_sample=False),
        safety_checker=None, feature_extractor=None, requires_safety_checker=False,
    )  # fmt: skip
    made.save_pretrained(folder / "pipeline")
    return made


def train(component, modules, alpha):
    config = peft.LoraConfig(r=4, lora_alpha=alpha, target_modules=modules)
    trained = shaken(peft.get_peft_model(copy.deepcopy(component), config), 1)
    saved = peft.get_peft_model_state_dict(trained)
    return {key.removeprefix("base_model.model."): saved[key] for key in saved}, config.to_dict()


def as_kohya(prefix, layers, alpha):
    tensors = {}
    for key, tensor in layers.items():
        module, factor = key.split(".lora_")
        module = f"{prefix}_{module.replace('.', '_')}"
        tensors[f"{module}.lora_{'down' if factor[0] == 'A' else 'up'}.weight"] = tensor
        tensors[f"{module}.alpha"] = torch.tensor(alpha)
    return tensors


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dialect", ["diffusers", "diffusers with metadata", "kohya"])
def test_diffusers_fuse_lora(stfs, folder, pipeline, dialect):
    unet, unet_config = train(pipeline.unet, ["to_q", "to_out.0", "proj_in", "conv1"], 2)
    text, text_config = train(pipeline.text_encoder, ["q_proj", "out_proj", "fc1"], 6)
    adapter = folder / "lora/pytorch_lora_weights.safetensors"
    metadata = {"unet_lora_adapter_metadata": unet_config}
    metadata["text_encoder_lora_adapter_metadata"] = text_config
    pipeline.save_lora_weights(
        adapter.parent, unet, text, **(metadata if "metadata" in dialect else {})
    )
    if dialect == "kohya":
        text = {f"text_model.{key.removeprefix('text_model.')}": text[key] for key in text}
        save_file(as_kohya("lora_unet", unet, 2.0) | as_kohya("lora_te", text, 6.0), adapter)
    pipeline.load_lora_weights(adapter.parent, weight_name=adapter.name)
    pipeline.fuse_lora(lora_scale=0.7)
    pipeline.unload_lora_weights()

    mnt = stfs.mount(folder / "pipeline")
    stfs.run("merge", mnt, "--lora", adapter.parent, "--weight", "0.7")
    mnt.umount()
    for name in ("unet", "text_encoder"):
        expected = getattr(pipeline, name)
        actual = type(expected).from_pretrained(folder / "pipeline" / name)
        assert_same_weights(actual.state_dict(), expected.state_dict())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("renamed", [False, True])
def test_diffusers_loads_one_file_at_the_adapter_s_strength(stfs, folder, pipeline, renamed):
    config = peft.LoraConfig(
        r=4, lora_alpha=12, target_modules=["to_q", "conv1"], use_rslora=True,
        rank_pattern={"conv1": 2}, alpha_pattern={"attn2.to_q": 3},
    )  # fmt: skip
    live = shaken(peft.get_peft_model(copy.deepcopy(pipeline.unet), config), 1)
    live.save_pretrained(folder / "lora")
    output = ["-o", f"output={folder}/one.safetensors"]
    if renamed:
        stfs.run("rename", folder / "lora", r"^base_model\.model\.", "unet.", *output)
        stfs.run("commit", folder / "lora", *output)
        pipeline.load_lora_weights(folder, weight_name="one.safetensors")
    else:
        stfs.run("convert", folder / "lora", folder / "one.safetensors")
        pipeline.unet.load_lora_adapter(
            folder, weight_name="one.safetensors", prefix="base_model.model"
        )
    inputs = torch.randn(1, 4, 8, 8), 1, torch.randn(1, 3, 16)
    expected = live(*inputs).sample
    torch.testing.assert_close(pipeline.unet(*inputs).sample, expected)

    stfs.run("merge", folder / "pipeline/unet", "--lora", folder / "one.safetensors")
    stfs.run("commit", folder / "pipeline/unet")
    merged = diffusers.UNet2DConditionModel.from_pretrained(folder / "pipeline/unet")
    torch.testing.assert_close(merged(*inputs).sample, expected, rtol=1e-4, atol=1e-4)


def weighted(**weights):
    return [{"model": name, "parameters": {"weight": weights[name]}} for name in weights]


RECIPES = {
    "a b --weight 0.2 --weight 0.5": {
        "merge_method": "linear",
        "models": weighted(base=0.3, a=0.2, b=0.5),
    },
    # At any lower density, the two draw different elements.
    "a b --method dare_ties --density 1 --weight 0.6 --weight 0.3": {
        "merge_method": "dare_ties",
        "base_model": "base",
        "models": weighted(a=0.6, b=0.3),
        "parameters": {"density": 1.0},
    },
    "a --method slerp --weight 0.3": {
        "merge_method": "slerp",
        "base_model": "base",
        "models": [{"model": "a"}],
        "parameters": {"t": 0.3},
    },
    "a b --method task_arithmetic --weight 0.6 --weight -0.4": {
        "merge_method": "task_arithmetic",
        "base_model": "base",
        "models": weighted(a=0.6, b=-0.4),
    },
    "a b --method ties --density 0.4 --weight 1 --weight 0.5": {
        "merge_method": "ties",
        "base_model": "base",
        "models": weighted(a=1, b=0.5),
        "parameters": {"density": 0.4},
    },
}


@pytest.mark.parametrize("words", RECIPES)
def test_mergekit(stfs, folder, monkeypatch, words):
    monkeypatch.chdir(folder)
    for seed, name in enumerate(["base", "a", "b"]):
        # mergekit drops the biases of a Llama.
        llama(seed, biases=False).save_pretrained(name)
    options = MergeOptions(copy_tokenizer=False, write_model_card=False, quiet=True)
    run_merge(MergeConfiguration.model_validate(RECIPES[words]), "expected", options)

    stfs.run("merge", "base", *words.split(), cwd=folder)
    stfs.run("commit", "base", cwd=folder)
    (expected,) = folder.glob("expected/*.safetensors")
    assert_same_weights(load_file("base/model.safetensors"), load_file(expected))
