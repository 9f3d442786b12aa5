"""Slices and joins the weights of real models. The same job in torch is the judge."""

import shutil
import sys
import textwrap
from pathlib import Path

import pytest
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer, Qwen3Config, Qwen3ForCausalLM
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


def follow(stfs, gpt2, script):
    stfs.sh(textwrap.dedent(script), cwd=gpt2.parent)


def tiny_qwen(folder):
    sizes = {"hidden_size": 8, "intermediate_size": 1536, "head_dim": 4, "vocab_size": 50257}
    counts = {"num_hidden_layers": 2, "num_attention_heads": 2, "num_key_value_heads": 1}
    torch.manual_seed(0)
    model = Qwen3ForCausalLM(Qwen3Config(**sizes, **counts, initializer_range=0.2))
    model.save_pretrained(folder)
    return model.requires_grad_(False)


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
    script = """
        stfs gpt2 mnt -o output=split,accept=config
        for kind in weight bias; do
            stfs set mnt "{}.q_proj.$kind" "{}.c_attn.$kind@...,0:768"
            stfs set mnt "{}.k_proj.$kind" "{}.c_attn.$kind@...,768:1536"
            stfs set mnt "{}.v_proj.$kind" "{}.c_attn.$kind@...,1536:"
        done
        rm mnt/*.c_attn.*
        stfs umount mnt
        stfs split mnt -o output=fused,accept=config
        for kind in weight bias; do
            stfs set mnt "{}.c_attn.$kind" "{}."{q,k,v}"_proj.$kind" --axis -1
        done
        rm mnt/*.[qkv]_proj.*
        stfs umount mnt
    """
    follow(stfs, gpt2, script)
    split = load_file(folder / "split/model.safetensors")
    assert not any("c_attn" in name for name in split)
    for name, fused in original.named_parameters():
        if "c_attn" in name:
            for letter, third in zip("qkv", fused.chunk(3, -1), strict=True):
                assert torch.equal(split[name.replace("c_attn", f"{letter}_proj")], third)
    assert_logits(load(folder / "fused"), logits(original))


def test_transpose(stfs, gpt2, original):
    script = """
        stfs gpt2 mnt
        for layer in c_attn c_proj c_fc; do
            stfs set mnt "{}.$layer.weight" "{}.$layer.weight@T"
        done
        stfs umount mnt -o accept=config
    """
    follow(stfs, gpt2, script)
    expected = logits(original)
    for name, module in list(original.named_modules()):
        if isinstance(module, Conv1D):
            parent, _, child = name.rpartition(".")
            setattr(original.get_submodule(parent), child, torch.nn.Linear(*module.weight.shape))
    assert_logits(load_into(original, gpt2), expected)


def test_narrow_every_mlp(stfs, folder):
    model = tiny_qwen(folder / "model")
    (folder / "mnt").mkdir()
    stfs.sh(read_recipes()["Narrow every MLP"], cwd=folder)
    before = logits(model)
    for layer in model.model.layers:
        layer.mlp.down_proj.weight[:, 1024:] = 0
    assert_changed(model, before)
    assert_logits(load(folder / "narrow"), logits(model))


def test_drop_a_head(stfs, gpt2, original):
    script = """
        stfs gpt2 mnt
        for kind in weight bias; do
            name="{}h.0.attn.c_attn.$kind"
            stfs set mnt "$name" "$name@...,:64+128:832+896:1600+1664:"
        done
        stfs set mnt '{}h.0.attn.c_proj.weight' '{}h.0.attn.c_proj.weight@:64+128:'
        stfs umount mnt -o accept=config
    """
    follow(stfs, gpt2, script)
    before, attention = logits(original), original.transformer.h[0].attn
    attention.c_proj.weight[64:128] = 0
    assert_changed(original, before)
    expected = logits(original)
    attention.num_heads, attention.split_size = 11, 11 * 64
    attention.c_attn, attention.c_proj = Conv1D(3 * 11 * 64, 768), Conv1D(768, 11 * 64)
    assert_logits(load_into(original, gpt2), expected)


def test_change_a_prefix(stfs, gpt2, original):
    names = load_file(gpt2 / "model.safetensors").keys()
    script = r"""
        stfs gpt2 mnt
        stfs rename mnt '^transformer\.' ''
        stfs umount mnt
    """
    follow(stfs, gpt2, script)
    renamed = load_file(gpt2 / "model.safetensors").keys()
    assert {f"transformer.{name}" for name in renamed} == names
    assert_logits(load(gpt2), logits(original))


def test_grow_a_vocabulary(stfs, gpt2, original):
    stfs.environment["PATH"] = f"{Path(sys.executable).parent}:{stfs.environment['PATH']}"
    script = """
        stfs gpt2 mnt
        python - <<'END'
        from transformers import AutoTokenizer
        tokenizer = AutoTokenizer.from_pretrained("mnt/.as/model")
        tokenizer.add_tokens(["<user>", "<bot>"])
        tokenizer.save_pretrained("mnt/.as/model")
        END
        embedding=transformer.wte.weight
        stfs set mnt $embedding $embedding $embedding@7220+13645
        sed -i 's/"vocab_size": 50257/"vocab_size": 50259/' mnt/.as/model/config.json
        stfs umount mnt
    """
    follow(stfs, gpt2, script)
    tokenizer = AutoTokenizer.from_pretrained(gpt2)
    assert tokenizer.encode("<user><bot>") == [50257, 50258]
    like = tokenizer.convert_tokens_to_ids(["user", "bot"])
    before = logits(original)
    assert_logits(load(gpt2), torch.cat([before, before[..., like]], -1))


def test_add_tokens(stfs, folder):
    model = tiny_qwen(source := folder / "model")
    model.lm_head.weight += torch.arange(8) / 20
    model.save_pretrained(source)
    shutil.copyfile(hf_hub_download(MODEL, "tokenizer.json"), source / "tokenizer.json")
    stfs.sh(read_recipes()["Add tokens"], cwd=folder)
    tokenizer = AutoTokenizer.from_pretrained(source)
    assert tokenizer.encode("<user><bot><|endoftext|>") == [50257, 50258, 50256]
    before = logits(model)
    assert_logits(load(source), torch.cat([before, *[before.mean(-1, keepdim=True)] * 2], -1))
