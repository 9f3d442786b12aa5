"""Trying an edit of GPT-2 in transformers, with nothing written."""

import hashlib
import shutil

import numpy as np
import pytest
import torch
from huggingface_hub import hf_hub_download
from transformers import AutoModelForCausalLM, AutoTokenizer

from support import files

MODEL = "openai-community/gpt2"
FILES = ["config.json", "model.safetensors", "tokenizer.json"]
LAYER = "h.5.mlp.c_proj.weight"


@pytest.fixture
def source(folder):
    for name in FILES:
        shutil.copyfile(hf_hub_download(MODEL, name), folder / name)
    return folder / "model.safetensors"


def fingerprint(path):
    with path.open("rb") as file:
        return files.identity(path), hashlib.file_digest(file, "sha256").digest()


def logits(folder, zeroed=None):
    tokens = AutoTokenizer.from_pretrained(folder)("The capital of France is", return_tensors="pt")
    model = AutoModelForCausalLM.from_pretrained(folder)
    with torch.no_grad():
        if zeroed:
            model.transformer.get_parameter(zeroed).zero_()
        return model(**tokens).logits


def same(a, b):
    # Not bit for bit: the kernels that torch picks depend on how the weights are aligned.
    return torch.allclose(a, b, rtol=0, atol=1e-3)


def test_zeroing_a_layer_changes_the_logits_until_it_is_discarded(stfs, folder, source):
    before = fingerprint(source)
    original, expected = logits(folder), logits(folder, zeroed=LAYER)
    assert (original - expected).abs().max() > 1

    mnt = stfs.mount(folder)
    layer = mnt / f".as/npy/{LAYER}.npy"
    np.save(layer, np.zeros_like(np.load(layer)))
    assert mnt.status()["modified"] == [LAYER]
    assert same(logits(mnt / ".as/model"), expected)

    stfs.run("discard", mnt)
    assert same(logits(mnt / ".as/model"), original)
    mnt.umount()
    assert fingerprint(source) == before
    assert files.names(folder) == FILES
