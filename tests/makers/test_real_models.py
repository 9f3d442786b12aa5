"""A real model that a maker quantised loads from a mount, in a Python that has no such package."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, BitsAndBytesConfig

from makers import samples

TOKENS = [[504, 3575, 282, 4649, 314]]
DOWNLOAD = """
import sys
from huggingface_hub import snapshot_download
wanted = ["config.json", "model.safetensors"]
print(snapshot_download(sys.argv[1], allow_patterns=wanted))
"""
LOAD_AND_RUN = f"""
import importlib.util, sys, torch, transformers
assert not any(map(importlib.util.find_spec, ["bitsandbytes", "compressed_tensors"]))
model, report = transformers.AutoModelForCausalLM.from_pretrained(
    sys.argv[1], output_loading_info=True
)
assert not any(report.values()), report
with torch.no_grad():
    torch.save(model(torch.tensor({TOKENS})).logits, sys.argv[2])
"""


def run_plain_python(script, *arguments):
    """Without the makers' packages, and so allowed to reach the Hub."""
    plain = {k: v for k, v in os.environ.items() if k not in {"PYTHONPATH", "HF_HUB_OFFLINE"}}
    command = [sys.executable, "-I", "-c", script, *arguments]
    return subprocess.check_output(command, env=plain, text=True)


def download(name):
    return Path(run_plain_python(DOWNLOAD, name).splitlines()[-1])


@pytest.fixture(scope="module")
def original():
    return download("HuggingFaceTB/SmolLM2-135M-Instruct")


def by_bitsandbytes(original, folder):
    settings = BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True
    )
    model = AutoModelForCausalLM.from_pretrained(original, quantization_config=settings)
    model.save_pretrained(folder, max_shard_size="40MB")
    return AutoModelForCausalLM.from_pretrained(folder).dequantize()


def by_compressed_tensors(original, folder):
    from compressed_tensors import ModelCompressor
    from compressed_tensors.quantization import QuantizationConfig, apply_quantization_config

    model = AutoModelForCausalLM.from_pretrained(original)
    weights = {"num_bits": 4, "strategy": "group", "group_size": 64, "symmetric": False}
    groups = {"group_0": {"targets": ["Linear"], "weights": weights}}
    apply_quantization_config(model, QuantizationConfig(config_groups=groups, ignore=["lm_head"]))
    for module in model.modules():
        if scheme := getattr(module, "quantization_scheme", None):
            for name, value in samples.observe(module.weight.data, scheme.weights).items():
                getattr(module, name).data.copy_(value)
    compressor = ModelCompressor.from_pretrained_model(model, "pack-quantized")
    compressor.compress_model(model)
    model.save_pretrained(folder, max_shard_size="40MB")
    compressor.update_config(folder)
    compressor.decompress_model(model)
    return model


@pytest.mark.parametrize("quantise", [by_bitsandbytes, by_compressed_tensors])
def test_a_real_model(stfs, folder, tmp_path, original, quantise):
    theirs = quantise(original, folder)
    with torch.no_grad():
        logits = theirs(torch.tensor(TOKENS)).logits
    before, after = load_file(original / "model.safetensors"), theirs.state_dict()

    found = json.loads(stfs.run("check", "--json", folder).stdout)["quantization"]
    assert found["dense_parameters"] == sum(tensor.numel() for tensor in before.values())

    report = stfs.run("diff", "--json", original, folder, "-o", "dequantize", code=1).stdout
    report = json.loads(report)
    assert not any(report[key] for key in ("added", "removed", "retyped", "reshaped"))
    assert len(report["changed"]) == found["weights"] == 7 * 30
    for change in report["changed"]:
        weight = before[change["name"]].double()
        error = after[change["name"]].double() - weight
        assert change["max_abs"] == error.abs().max().item()
        assert change["relative_l2"] == pytest.approx((error.norm() / weight.norm()).item())

    mnt = stfs.mount(folder, "dequantize")
    run_plain_python(LOAD_AND_RUN, mnt / ".as/model", tmp_path / "logits")
    assert torch.equal(torch.load(tmp_path / "logits"), logits)


def test_gpt2_keeps_its_orientation(stfs, folder):
    """In F32 its larger weights take several bands."""
    original = download("distilbert/distilgpt2")
    settings = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
    model = AutoModelForCausalLM.from_pretrained(original, quantization_config=settings)
    model.save_pretrained(folder)
    report = stfs.run("diff", "--json", original, folder, "-o", "dequantize", code=1).stdout
    report = json.loads(report)
    assert (report["reshaped"], len(report["changed"])) == ([], 4 * 6)
    assert all(change["relative_l2"] < 0.12 for change in report["changed"])
