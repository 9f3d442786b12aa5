"""Runs the recipes for GPT-2 in docs/recipes.md as printed. The same job in torch is the judge."""

import shutil
import sys
from pathlib import Path

import pytest
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer, GPT2Config, GPT2LMHeadModel
from transformers.pytorch_utils import Conv1D

from support.recipes import read_recipes

MODEL = "distilbert/distilgpt2"
TOKENS = torch.tensor([[464, 3139, 286, 4881, 318]])


@pytest.fixture
def gpt2(folder):
    (folder / "mnt").mkdir()
    (folder / "gpt2").mkdir()
    for name in ("config.json", "model.safetensors", "tokenizer.json"):
        shutil.copyfile(hf_hub_download(MODEL, name), folder / "gpt2" / name)
    return folder / "gpt2"


@pytest.fixture
def original():
    return AutoModelForCausalLM.from_pretrained(MODEL).requires_grad_(False)


def follow(stfs, gpt2, heading):
    stfs.sh(read_recipes()[heading], cwd=gpt2.parent)


def logits(model):
    return model.eval()(TOKENS).logits.detach()


def assert_logits(model, expected):
    # Not bit for bit: the kernels that torch picks depend on shapes and alignment.
    torch.testing.assert_close(logits(model), expected, rtol=0, atol=1e-3)


def assert_changed(model, before):
    assert (logits(model) - before).abs().max() > 0.1


def load(folder):
    model, report = AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True)
    assert not report["missing_keys"]
    assert not report["mismatched_keys"]
    return model


def load_into(model, folder):
    """For a model whose modules were changed by hand. Every weight must come from the file."""
    for parameter in model.parameters():
        parameter.data = torch.zeros_like(parameter)
    report = model.load_state_dict(load_file(folder / "model.safetensors"), strict=False)
    assert report.missing_keys == ["lm_head.weight"]
    return model


def test_split_and_fuse_qkv(stfs, folder, gpt2, original):
    follow(stfs, gpt2, "Split and re-fuse qkv")
    split = load_file(folder / "split/model.safetensors")
    assert not any("c_attn" in name for name in split)
    for name, fused in original.named_parameters():
        if "c_attn" in name:
            for letter, third in zip("qkv", fused.chunk(3, -1), strict=True):
                assert torch.equal(split[name.replace("c_attn", f"{letter}_proj")], third)
    assert_logits(load(folder / "fused"), logits(original))


def test_transpose(stfs, gpt2, original):
    follow(stfs, gpt2, "Transpose every Conv1D weight")
    expected = logits(original)
    for name, module in list(original.named_modules()):
        if isinstance(module, Conv1D):
            parent, _, child = name.rpartition(".")
            setattr(original.get_submodule(parent), child, torch.nn.Linear(*module.weight.shape))
    assert_logits(load_into(original, gpt2), expected)


def test_prune(stfs, gpt2, original):
    follow(stfs, gpt2, "Prune MLP columns")
    before = logits(original)
    for block in original.transformer.h:
        block.mlp.c_proj.weight[2048:] = 0
    assert_changed(original, before)
    assert_logits(load(gpt2), logits(original))


def test_drop_a_head(stfs, gpt2, original):
    follow(stfs, gpt2, "Drop an attention head")
    before, attention = logits(original), original.transformer.h[0].attn
    attention.c_proj.weight[64:128] = 0
    assert_changed(original, before)
    expected = logits(original)
    attention.num_heads, attention.split_size = 11, 11 * 64
    attention.c_attn, attention.c_proj = Conv1D(3 * 11 * 64, 768), Conv1D(768, 11 * 64)
    assert_logits(load_into(original, gpt2), expected)


def test_change_a_prefix(stfs, gpt2, original):
    names = load_file(gpt2 / "model.safetensors").keys()
    follow(stfs, gpt2, "Change a key prefix")
    renamed = load_file(gpt2 / "model.safetensors").keys()
    assert {f"transformer.{name}" for name in renamed} == names
    assert_logits(load(gpt2), logits(original))


def test_grow_a_vocabulary(stfs, gpt2, original):
    stfs.environment["PATH"] = f"{Path(sys.executable).parent}:{stfs.environment['PATH']}"
    follow(stfs, gpt2, "Grow a vocabulary")
    tokenizer = AutoTokenizer.from_pretrained(gpt2)
    assert tokenizer.encode("<user><bot>") == [50257, 50258]
    like = tokenizer.convert_tokens_to_ids(["user", "bot"])
    before = logits(original)
    assert_logits(load(gpt2), torch.cat([before, before[..., like]], -1))


def test_add_tokens(stfs, folder):
    model = GPT2LMHeadModel(GPT2Config(n_embd=8, n_head=2, n_layer=1)).requires_grad_(False)
    model.transformer.wte.weight += torch.arange(8) / 20
    model.save_pretrained(gpt2 := folder / "gpt2")
    shutil.copyfile(hf_hub_download(MODEL, "tokenizer.json"), gpt2 / "tokenizer.json")
    follow(stfs, gpt2, "Add tokens")
    tokenizer = AutoTokenizer.from_pretrained(gpt2)
    assert tokenizer.encode("<user><bot><|endoftext|>") == [50257, 50258, 50256]
    before = logits(model)
    assert_logits(load(gpt2), torch.cat([before, *[before.mean(-1, keepdim=True)] * 2], -1))
