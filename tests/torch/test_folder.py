"""Jobs that change a real model's weights and its config or tokenizer together."""

import os
import shutil

import numpy as np
import pytest
import torch
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM, AutoTokenizer

from support import hub

MODEL = "distilbert/distilgpt2"
DROP_LAYER = r"""
rm transformer.h.2.*
for layer in 3 4 5; do
    for file in transformer.h.$layer.*; do mv $file ${file/h.$layer/h.$((layer - 1))}; done
done
"""


@pytest.fixture(scope="module")
def downloaded():
    return snapshot_download(MODEL, allow_patterns=["*.safetensors", "*.json", "merges.txt"])


@pytest.fixture(params=["output", "in place"])
def job(request, stfs, downloaded, tmp_path):
    """The mount, and the folder that it is saved to."""
    saved = tmp_path / "saved"
    if request.param == "output":
        hub.own_snapshot(stfs, MODEL, *os.listdir(downloaded))
        return stfs.mount(f"hf:{MODEL}", f"output={saved}"), saved
    return stfs.mount(shutil.copytree(downloaded, saved)), saved


def load(folder):
    model, report = AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values()), report
    return model


def logits(model, tokens):
    with torch.no_grad():
        return model(torch.tensor([tokens]), use_cache=False).logits


def warnings(mnt):
    return " ".join(warning["message"] for warning in mnt.status()["warnings"])


def test_a_middle_layer_goes(job, downloaded):
    mnt, saved = job
    tokens = AutoTokenizer.from_pretrained(downloaded).encode("The capital of France is")
    by_hand = load(downloaded)
    del by_hand.transformer.h[2]
    expected = logits(by_hand, tokens)

    mnt.sh(DROP_LAYER)
    assert "n_layer is 6, but transformer.h.* has 5 layers" in warnings(mnt)
    mnt.sh("""sed -i 's/"n_layer": 6/"n_layer": 5/' .as/model/config.json""")
    assert warnings(mnt) == ""
    torch.testing.assert_close(logits(load(mnt / ".as/model"), tokens), expected)
    mnt.umount()

    torch.testing.assert_close(logits(load(saved), tokens), expected)


def test_the_vocabulary_grows(job):
    mnt, saved = job
    tokenizer = AutoTokenizer.from_pretrained(mnt / ".as/model")
    tokenizer.add_tokens(["<tool>", "</tool>"])
    tokenizer.save_pretrained(mnt / ".as/model")
    embedding = mnt / ".as/npy/transformer.wte.weight.npy"
    rows = np.load(embedding)
    np.save(embedding, np.concatenate([rows, rows[[10, 20]]]))
    assert "vocab_size is 50257" in warnings(mnt)
    mnt.sh("""sed -i 's/"vocab_size": 50257/"vocab_size": 50259/' .as/model/config.json""")
    assert warnings(mnt) == ""
    mnt.umount()

    tokens = AutoTokenizer.from_pretrained(saved).encode("<tool></tool>")
    assert tokens == [50257, 50258]
    model = load(saved)
    torch.testing.assert_close(logits(model, tokens), logits(model, [10, 20]))


def test_a_cast_model_loads_in_its_new_dtype(stfs, downloaded, tmp_path):
    load(downloaded).to(torch.bfloat16).save_pretrained(tmp_path / "model")
    stfs.run("cast", tmp_path / "model", "F16")
    stfs.run("commit", tmp_path / "model")
    model = AutoModelForCausalLM.from_pretrained(tmp_path / "model", dtype="auto")
    assert model.dtype == torch.float16
