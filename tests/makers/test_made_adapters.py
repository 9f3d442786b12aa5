"""`stfs lora`, LoHa and LoKr, judged by PEFT and LyCORIS."""

import copy
import json
import warnings

import lycoris
import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from makers import images
from makers.test_merges import shaken

pytestmark = pytest.mark.filterwarnings("ignore")
SIZES = {"vocab_size": 96, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
DECODER = SIZES | {"intermediate_size": 48, "num_key_value_heads": 2, "pad_token_id": 0}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
MODELS = {
    "llama": ("AutoModelForCausalLM", DECODER | {"attention_bias": True}),
    "qwen3": ("AutoModelForCausalLM", DECODER | {"tie_word_embeddings": True, "head_dim": 8}),
    "gpt2": ("AutoModelForCausalLM", SIZES),
    "qwen3_moe": ("AutoModelForCausalLM", DECODER | EXPERTS),
    "mixtral": ("AutoModelForCausalLM", DECODER | {"num_local_experts": 4}),
    "bert": ("AutoModelForSequenceClassification", SIZES | {"intermediate_size": 48}),
}


def build(name):
    kind, sizes = MODELS[name]
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(name, **copy.deepcopy(sizes))
    return shaken(getattr(transformers, kind).from_config(config), 0).eval()


def logits(model):
    with torch.no_grad():
        return model.eval()(input_ids=torch.arange(3, 15)[None]).logits


def load_in_peft(base, folder):
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*missing adapter keys")
        return peft.PeftModel.from_pretrained(copy.deepcopy(base), folder)


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", MODELS)
def test_a_whole_fine_tune_is_extracted(stfs, folder, name):
    base = build(name)
    tuned = shaken(copy.deepcopy(base), 1, 0.02)
    for key, parameter in tuned.named_parameters():
        if ".experts." in key:
            parameter.data[1] = base.get_parameter(key)[1]
    base.save_pretrained(folder / "base")
    tuned.save_pretrained(folder / "tuned")
    done = stfs.run("lora", "--json", "out", "tuned", "--base", "base", cwd=folder)
    assert not json.loads(done.stdout)["left_out"]
    assert_close(logits(load_in_peft(base, folder / "out")), logits(tuned))
    auto = peft.AutoPeftModel if name == "bert" else peft.AutoPeftModelForCausalLM
    assert_close(logits(auto.from_pretrained(folder / "out")), logits(tuned))
    stfs.run("merge", "base", "--lora", "out", "--commit", "-o", "output=again", cwd=folder)
    assert_close(logits(type(base).from_pretrained(folder / "again")), logits(tuned))


def test_added_tokens_are_carried(stfs, folder):
    base = build("llama")
    tuned = copy.deepcopy(base)
    tuned.resize_token_embeddings(100)
    base.save_pretrained(folder / "base")
    shaken(tuned, 1, 0.02).save_pretrained(folder / "tuned")
    stfs.run("lora", "out", "tuned", "--base", "base", cwd=folder)
    base.resize_token_embeddings(100)
    assert_close(logits(load_in_peft(base, folder / "out")), logits(tuned))


def train(base, folder, config, seed=1):
    trained = shaken(peft.get_peft_model(copy.deepcopy(base), config), seed)
    trained.save_pretrained(folder)
    return trained


@pytest.mark.parametrize("name", ["llama", "gpt2"])
def test_a_sum_of_adapters_loads_in_peft(stfs, folder, name):
    base = build(name)
    base.save_pretrained(folder / "base")
    norm, few = {"llama": ("norm", ["q_proj", "embed_tokens"]), "gpt2": ("ln_f", ["c_proj"])}[name]
    configs = {
        "a": peft.LoraConfig(r=4, lora_alpha=6, target_modules="all-linear", use_rslora=True),
        "b": peft.LoraConfig(r=2, target_modules=few, modules_to_save=[norm], bias="lora_only"),
    }
    before, expected = base.state_dict(), copy.deepcopy(base)
    for seed, (adapter, weight) in enumerate({"a": 0.5, "b": -0.7}.items()):
        merged = (
            train(base, folder / adapter, configs[adapter], seed).merge_and_unload().state_dict()
        )
        for key, parameter in expected.named_parameters():
            parameter.data += weight * (merged[key] - before[key])
    words = "lora out a b --weight 0.5 --weight -0.7 --base base"
    stfs.run(*words.split(), cwd=folder)
    assert_close(logits(load_in_peft(base, folder / "out")), logits(expected))


PEFT_KINDS = {
    "loha": peft.LoHaConfig,
    "lokr": peft.LoKrConfig,
    "loha with cores": lambda **given: peft.LoHaConfig(use_effective_conv2d=True, **given),
    "lokr with cores": lambda **given: peft.LoKrConfig(use_effective_conv2d=True, **given),
    "lokr of four factors": lambda **given: peft.LoKrConfig(decompose_both=True, **given),
}


def layers():
    torch.manual_seed(0)
    return torch.nn.ModuleDict({
        "wide": torch.nn.Linear(64, 144), "square": torch.nn.Linear(36, 36),
        "small": torch.nn.Linear(4, 6), "conv": torch.nn.Conv2d(48, 64, 3),
        "point": torch.nn.Conv2d(48, 64, 1),
    })  # fmt: skip


def merged_by_stfs(stfs, folder, base, adapter):
    save_file(base.state_dict(), folder / "base.safetensors")
    stfs.run("merge", folder / "base.safetensors", "--lora", adapter, "--commit")
    return load_file(folder / "base.safetensors")


@pytest.mark.parametrize("kind", PEFT_KINDS)
def test_peft_s_loha_and_lokr(stfs, folder, kind):
    base = layers()
    patterns = {"rank_pattern": {"small": 3}, "alpha_pattern": {"square": 7}}
    config = PEFT_KINDS[kind](r=2, alpha=5, target_modules=list(base), **patterns)
    expected = train(base, folder / "adapter", config).merge_and_unload().state_dict()
    save_file(base.state_dict(), folder / "base.safetensors")
    stfs.run("lora", "plain", "adapter", "--base", "base.safetensors", cwd=folder)
    assert_close(load_in_peft(base, folder / "plain").merge_and_unload().state_dict(), expected)
    assert_close(merged_by_stfs(stfs, folder, base, folder / "adapter"), expected)


@pytest.mark.parametrize("algorithm", ["loha", "lokr", "locon"])
@pytest.mark.parametrize(
    "options",
    [{}, {"use_tucker": True}, {"dora_wd": True}, {"dora_wd": True, "wd_on_output": False}],
    ids=str,
)
def test_lycoris(stfs, folder, algorithm, options):
    base, live = layers(), layers()
    network = lycoris.create_lycoris(live, linear_dim=2, linear_alpha=2, algo=algorithm, **options)
    network.apply_to()
    save_file(shaken(network, 1, 0.2).eval().state_dict(), folder / "adapter.safetensors")
    base.load_state_dict(merged_by_stfs(stfs, folder, base, folder / "adapter.safetensors"))
    for name, layer in base.items():
        inputs = torch.randn(2, *layer.weight.shape[1:])
        assert_close(layer(inputs), live[name](inputs))


def test_an_image_adapter_in_peft_s_format(stfs, folder):
    base = images.build("sd").unet
    config = peft.LoraConfig(r=4, lora_alpha=3, target_modules=["to_q", "conv1", "proj_in"])
    expected = train(base, folder / "adapter", config).merge_and_unload().state_dict()
    stfs.run("lora", "kohya.safetensors", "adapter", "--format", "kohya", cwd=folder)
    stfs.run("lora", "back", "kohya.safetensors", "--format", "peft", cwd=folder)
    assert_close(load_in_peft(base, folder / "back").merge_and_unload().state_dict(), expected)
