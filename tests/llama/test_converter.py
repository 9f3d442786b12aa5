"""The files of llama.cpp's own converter: stfs has the same tensors, and finds the way back."""

import json
import shutil
import subprocess
import sys

import pytest
from safetensors.torch import load_file, save_file

from llama import families, llama
from llama.families import FAMILIES, error, load, outputs

# It brings its own gguf-py, so it gets a process of its own. It knows only published tokenizers.
SCRIPT = """
import json, pathlib, sys
sys.path[:0] = [sys.argv[1], sys.argv[1] + "/gguf-py"]
import conversion, gguf
for folder in map(pathlib.Path, sys.argv[2:]):
    config = json.loads((folder / "config.json").read_text())
    kind = conversion.get_model_class(config["architectures"][0])
    kind.set_vocab, kind.no_mtp = kind._set_vocab_none, "mtp_num_hidden_layers" not in config
    kind(folder, gguf.LlamaFileType.ALL_F32, folder.with_name(folder.name + ".gguf")).write()
"""


def within_its_reach(family):
    """It loses Gemma's rope and period, cuts its embedding, and wants keys of older configs."""
    tokens = {"vocab_size": len(families.tokenizer_of("Gemma"))}
    if family == "gemma2":
        return tokens | {"rope_parameters": None}
    if family == "gemma3":
        return tokens | {"sliding_window_pattern": 6}
    if family.startswith("gemma4"):
        return tokens | {"vocab_size_per_layer_input": tokens["vocab_size"]}
    if family == "llama-3":
        return families.scaled("llama3", low_freq_factor=1.0, high_freq_factor=4.0)
    if family == "gpt-oss":
        return families.scaled("yarn", truncate=False)
    if family.startswith("qwen3.5"):
        return {"num_hidden_layers": 4, "layer_types": None}
    return {"n_ctx": 256} if family == "gpt2" else {}


def add_a_layer_that_guesses(folder):
    """transformers does not write Qwen3.5's, which is a full layer with a few more tensors."""
    tensors = load_file(folder / "model.safetensors")
    last = {name.partition(".layers.3.")[2]: value for name, value in tensors.items()}
    extra = {f"layers.0.{name}": value for name, value in last.items() if name}
    for name in ["norm", "pre_fc_norm_embedding", "pre_fc_norm_hidden"]:
        extra[f"{name}.weight"] = last["input_layernorm.weight"]
    extra["fc.weight"] = last["input_layernorm.weight"].new_ones(64, 128)
    extra = {f"mtp.{name}": value.clone() for name, value in extra.items()}
    save_file(tensors | extra, folder / "model.safetensors", {"format": "pt"})
    families.edit_config(folder, mtp_num_hidden_layers=1)
    return folder


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    root = tmp_path_factory.mktemp("converted")
    folders = [families.save(name, root / name, **within_its_reach(name)) for name in FAMILIES]
    folders.append(add_a_layer_that_guesses(shutil.copytree(root / "qwen3.5", root / "mtp")))
    subprocess.run([sys.executable, "-c", SCRIPT, llama.PREFIX / "converter", *folders], check=True)
    return root


@pytest.mark.parametrize("family", FAMILIES)
def test_its_files_are_understood(stfs, converted, tmp_path, family):
    folder, theirs = converted / family, converted / f"{family}.gguf"
    stfs.run("convert", theirs, "back", "-o", "dequantize")
    assert error(outputs(load(tmp_path / "back")), outputs(load(folder))) < 1e-5
    found = json.loads(stfs.run("diff", "--json", folder, theirs, code=(0, 1)).stdout)
    assert not found["added"] + found["removed"] + found["reshaped"] + found["metadata"]
    # An exp() or a power may differ in its last bit.
    assert all(each["relative_l2"] < 1e-6 for each in found["changed"])


def test_the_way_back_leaves_out_the_layer_that_guesses(stfs, converted):
    assert "guess" in stfs.run("convert", converted / "mtp.gguf", "back", "-o", "dequantize").stderr
    stfs.run("convert", converted / "qwen3.5.gguf", "plain", "-o", "dequantize")
    stfs.sh("diff -r plain back")
