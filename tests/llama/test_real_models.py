"""Trained models, run by llama.cpp from the view."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import peft
import pytest
import torch
import transformers
from huggingface_hub import snapshot_download

from llama import llama
from llama.families import error, load, outputs

TEXT = "The quick brown fox doesn't jump over 1,234 lazy dogs."


def download(name):
    wanted = ["*.json", "*.txt", "model.safetensors"]
    return snapshot_download(name, allow_patterns=wanted, ignore_patterns=["onnx/*", "coreml/*"])


def test_a_merged_adapter_chats_from_the_view(stfs, tmp_path):
    base = download("HuggingFaceTB/SmolLM2-135M-Instruct")
    torch.manual_seed(0)
    settings = peft.LoraConfig(r=4, target_modules=["q_proj", "v_proj"], init_lora_weights=False)
    model = peft.get_peft_model(load(base), settings)
    model.save_pretrained(tmp_path / "adapter")
    mnt = stfs.mount(base, f"output={tmp_path}/merged")
    stfs.run("merge", mnt, "--lora", "adapter", "--weight", "0.1")
    view = mnt / ".as/gguf/Q4_K_M.gguf"
    options = ["--jinja", "--single-turn", "--temp", 0, "-n", 24, "-t", 1, "-c", 256, "--no-warmup"]
    assert "Paris" in llama.run(
        "completion", "-m", view, *options, "-p", "What is the capital of France?"
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(base)
    assert tokenizer.convert_tokens_to_ids("<|im_end|>") in llama.stop_tokens(view)

    ids = tokenizer(TEXT).input_ids
    assert llama.tokens(view, [TEXT], add_special=True) == [ids]
    expected = outputs(load(mnt / ".as/model"), ids)
    assert error(llama.logits(view.with_stem("F32"), ids), expected) < 1e-4
    mnt.umount("--discard")


def test_gpt2_with_its_stored_masks(stfs, tmp_path):
    base = download("distilbert/distilgpt2")
    stfs.run("convert", base, "model.gguf")
    ids = transformers.AutoTokenizer.from_pretrained(base)(TEXT).input_ids
    assert llama.tokens(tmp_path / "model.gguf", [TEXT], add_special=True) == [ids]
    expected = outputs(transformers.AutoModelForCausalLM.from_pretrained(base), ids)
    assert error(llama.logits(tmp_path / "model.gguf", ids), expected) < 1e-3


def test_a_sentence_embedding_is_pooled(stfs, tmp_path):
    base = download("sentence-transformers/all-MiniLM-L6-v2")
    stfs.run("convert", base, "model.gguf")
    ids = transformers.AutoTokenizer.from_pretrained(base)(TEXT).input_ids
    assert llama.tokens(tmp_path / "model.gguf", [TEXT], add_special=True) == [ids]
    expected = outputs(transformers.AutoModel.from_pretrained(base), ids).mean(0)
    assert error(llama.embeddings(tmp_path / "model.gguf", ids), expected) < 3e-3
    stfs.run("convert", "model.gguf", "back", "-o", "dequantize")
    pooling = json.loads((tmp_path / "back/1_Pooling/config.json").read_text())
    assert pooling["pooling_mode_mean_tokens"]


@pytest.mark.parametrize("kind", ["F32", "Q4_K_M"])
def test_the_way_back_from_another_writer(stfs, tmp_path, kind):
    stories = Path(os.environ.get("STFS_CORPUS", "/nonexistent")) / "gguf/stories260K.gguf"
    if not stories.exists():
        pytest.skip("needs STFS_CORPUS")
    model = llama.quantize(shutil.copy(stories, tmp_path), tmp_path / "model.gguf", kind)
    stfs.run("convert", model, "back", "-o", "dequantize")
    ids = transformers.AutoTokenizer.from_pretrained(tmp_path / "back")(TEXT).input_ids
    assert llama.tokens(model, [TEXT], add_special=True) == [ids]
    found, expected = outputs(load(tmp_path / "back"), ids), llama.logits(model, ids)
    assert error(found, expected) < (1e-5 if kind == "F32" else 0.1)
    assert np.array_equal(found[:3].argmax(1), expected[:3].argmax(1))
