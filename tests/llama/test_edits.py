"""After each kind of edit, llama.cpp computes from the view what transformers does."""

import peft
import pytest
import torch
import transformers

from llama import families, llama
from llama.families import IDS, error, load, outputs
from llama.test_families import tolerance


@pytest.mark.parametrize(
    ("family", "edit"),
    [
        ("llama-3", "layers . 0:2 0"),
        ("gemma3", "layers . --drop 3"),
        ("gemma4", "layers . --drop 2"),
        ("qwen3.5", "layers . 0:2 0:2"),
        ("gpt-oss", "layers . 0:2 0"),
        ("gpt2", "layers . 1 0"),
        ("mixtral", "experts . --keep 1+4:7"),
        ("qwen3.5-moe", "experts . --keep 3+0+2"),
        ("gemma4-moe", "experts . --keep 1:4"),
        ("gpt-oss", "experts . --keep 1:4"),
        ("qwen3", "calc . 'x * 1.5' '*embed_tokens*'"),
        ("gemma2", "calc . 'x + 0.25' '*norm*'"),
        ("qwen2", "quantize . fp8; stfs dequantize ."),
        ("llama", "cast . bf16 '*_proj*'"),
    ],
)
def test_an_edit(stfs, folder, family, edit):
    before = outputs(load(families.save(family, folder)))
    mnt = stfs.mount(folder)
    mnt.sh(f"stfs {edit}")
    expected = outputs(load(mnt / ".as/model"))
    found = llama.logits(mnt / ".as/gguf/F32.gguf", IDS)
    assert error(found, expected) < 2 * tolerance(family) < error(before, expected)


@pytest.mark.parametrize("family", ["llama", "qwen3"])
def test_a_merged_adapter_with_a_new_token(stfs, folder, tmp_path, family):
    model = load(families.save(family, folder))
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.add_tokens([f"<new{i}>" for i in range(20)])
    tokenizer.add_special_tokens({"eos_token": "<over>"})
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    torch.manual_seed(1)
    settings = peft.LoraConfig(
        target_modules=["q_proj"],
        init_lora_weights=False,
        modules_to_save=["embed_tokens", "lm_head"],
    )
    model = peft.get_peft_model(model, settings).eval()
    model.save_pretrained(tmp_path / "adapter")
    tokenizer.save_pretrained(tmp_path / "adapter")

    mnt = stfs.mount(folder)
    stfs.run("merge", mnt, "--lora", "adapter")
    view, ids = mnt / ".as/gguf/F32.gguf", tokenizer("the<new19><over>").input_ids
    assert llama.tokens(view, ["the<new19><over>"], add_special=True) == [ids]
    assert tokenizer.eos_token_id in llama.stop_tokens(view)
    assert error(llama.logits(view, ids), outputs(model, ids)) < tolerance(family)
