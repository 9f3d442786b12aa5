"""The `config` warnings for a GGUF, whose own keys stand for a config."""

import pytest

from support import gguf_files
from support.gguf_files import edit_keys, noise
from support.models import Tensor

COUNT, INNER = "llama.block_count", "llama.feed_forward_length"
TOKENS, SCORES = "tokenizer.ggml.tokens", "tokenizer.ggml.scores"


@pytest.fixture
def model():
    return gguf_files.language_model()


@pytest.fixture
def source(folder, model):
    return model.write(folder / "m.gguf")


def warnings(mnt):
    found = mnt.status()["warnings"]
    assert all(warning["kind"] == "config" for warning in found)
    return "\n".join(f"{warning['path']}: {warning['message']}" for warning in found)


def swap_layers(mnt, one, other):
    for old, new in [(one, 99), (other, one), (99, other)]:
        mnt.stfs.run("rename", mnt, rf"^blk\.{old}\.", f"blk.{new}.")


def test_layers_are_held_against_their_count_and_their_lists(stfs, mnt):
    mnt.sh("rm blk.2.*")
    assert f"{COUNT} is 3, but the tensors have 2 layers" in warnings(mnt)
    mnt.commit(code=5)
    edit_keys(mnt, {COUNT: 2})
    assert f"{INNER} has 3 entries, but there are 2 layers" in warnings(mnt)
    edit_keys(mnt, {INNER: [64, 96]})
    assert not warnings(mnt)
    mnt.commit()
    swap_layers(mnt, 0, 1)
    assert f"its entry in {INNER} has not moved" in warnings(mnt)
    edit_keys(mnt, {INNER: [96, 64]})
    assert not warnings(mnt)


def test_tokens_are_held_against_the_rows(mnt):
    edit_keys(mnt, {TOKENS: list("abcde")})
    for name in ["token_embd.weight", "output.weight", SCORES]:
        assert f"{name} is 4" in warnings(mnt)
    edit_keys(mnt, {SCORES: [0] * 5})
    for name in ["token_embd.weight", "output.weight"]:
        mnt.write(name, noise("Q8_0", [5, 32]))
    assert not warnings(mnt)


def test_other_edits_that_llama_cpp_would_not_run(stfs, mnt):
    edits = {
        "blk.1: this layer is missing": lambda: mnt.sh("rm blk.1.*"),
        "other layers still have": lambda: mnt.sh("rm blk.1.attn_k.*"),
        "output_norm.weight: the config still": lambda: mnt.sh("rm output_norm.*"),
        "without general.architecture": lambda: mnt.sh("rm __metadata__.json"),
        f"without {COUNT}": lambda: edit_keys(mnt, remove=[COUNT]),
        "without qwen2.": lambda: edit_keys(mnt, {"general.architecture": "qwen2"}),
        "eos_token_id is 4": lambda: edit_keys(mnt, {"tokenizer.ggml.eos_token_id": 4}),
        "embedding_length is 64": lambda: edit_keys(mnt, {"llama.embedding_length": 64}),
        "attn_k.weight is 16": lambda: edit_keys(mnt, {"llama.attention.head_count_kv": 4}),
        "no key has changed": lambda: mnt.write("output_norm.weight", Tensor.weights([16])),
        "only as F32": lambda: mnt.write("output_norm.weight", noise("F16", [32])),
    }
    for words, edit in edits.items():
        edit()
        assert words in warnings(mnt)
        stfs.run("discard", mnt)
    mnt.sh("rm output.*")
    edit_keys(mnt, {"llama.context_length": 99, "general.name": "x"})
    assert not warnings(mnt)


def test_what_never_fitted_is_not_blamed(stfs, folder, model):
    model.keys[TOKENS] = ("string", list("abcde"))
    model.keys[COUNT] = ("u32", 7)
    mnt = stfs.mount(model.write(folder / "m.gguf"))
    edit_keys(mnt, {TOKENS: list("vwxyz")})
    assert not warnings(mnt)


def test_a_layer_keeps_the_kind_that_its_number_gives_it(stfs, folder):
    model = gguf_files.language_model(3, "gemma2")
    del model.keys["gemma2.feed_forward_length"]
    model.tensors = {name: tensor for name, tensor in model.tensors.items() if "ffn" not in name}
    mnt = stfs.mount(model.write(folder / "m.gguf"))
    swap_layers(mnt, 0, 2)
    assert not warnings(mnt)
    swap_layers(mnt, 0, 1)
    assert "one layer in 2" in warnings(mnt)
