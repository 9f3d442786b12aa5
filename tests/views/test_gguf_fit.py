"""The `config` warnings for a GGUF, whose own keys stand for a config."""

import pytest

from support import gguf_files
from support.gguf_files import edit_keys, noise
from support.models import Tensor

COUNT, INNER = "llama.block_count", "llama.feed_forward_length"
HEADS = "llama.attention.head_count_kv"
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
        "attn_k.weight is 16": lambda: edit_keys(mnt, {HEADS: 4}),
        "no key has changed": lambda: mnt.write("output_norm.weight", Tensor.weights([16])),
        "without llama.attention.head_count_kv": lambda: edit_keys(mnt, remove=[HEADS]),
        "output.weight: llama.cpp would take token_embd": lambda: mnt.sh("rm output.*"),
        "blk.1.extra: it is new": lambda: mnt.write("blk.1.extra", Tensor.weights([1])),
        "no weight as F64": lambda: stfs.run("cast", mnt, "F64"),
        "only as F32": lambda: mnt.write("output_norm.weight", noise("F16", [32])),
    }
    for words, edit in edits.items():
        edit()
        assert words in warnings(mnt)
        stfs.run("discard", mnt)
    edit_keys(mnt, {"llama.context_length": 99, "general.name": "x"})
    assert not warnings(mnt)


def test_tensors_that_the_model_lacks_can_be_put_back(stfs, folder, model, source):
    for name in ["output.weight", "output_norm.weight", "blk.1.attn_k.weight"]:
        del model.tensors[name]
    stfs.run("graft", model.write(folder / "part.gguf"), source, "--missing", "--commit")


def test_what_never_fitted_is_not_blamed(stfs, folder, model):
    model.keys[TOKENS] = ("string", list("abcde"))
    model.keys[COUNT] = ("u32", 7)
    mnt = stfs.mount(model.write(folder / "m.gguf"))
    edit_keys(mnt, {TOKENS: list("vwxyz")})
    assert not warnings(mnt)


def alike_layers(count, architecture):
    model = gguf_files.language_model(count, architecture)
    del model.keys[f"{architecture}.feed_forward_length"]
    model.tensors = {name: tensor for name, tensor in model.tensors.items() if "ffn" not in name}
    model.keys[f"{architecture}.attention.sliding_window"] = ("u32", 8)
    return model


@pytest.mark.parametrize(
    ("architecture", "period", "pattern", "alike", "unlike"),
    [
        ("gemma2", 2, None, (0, 2), (0, 1)),
        ("modern-bert", 3, ("u32", 3), (1, 2), (0, 1)),
        ("olmo2", 4, ("bool", [True] * 4), (0, 2), (2, 3)),
    ],
)
def test_a_layer_keeps_the_kind_that_its_number_gives_it(
    stfs, folder, architecture, period, pattern, alike, unlike
):
    model = alike_layers(4, architecture)
    if pattern:
        model.keys[f"{architecture}.attention.sliding_window_pattern"] = pattern
    mnt = stfs.mount(model.write(folder / "m.gguf"))
    swap_layers(mnt, *alike)
    assert not warnings(mnt)
    swap_layers(mnt, *unlike)
    assert f"one layer in {period}" in warnings(mnt)


@pytest.mark.parametrize(
    ("architecture", "layers", "words"),
    [("deepseek2", 26, "another number of layers"), ("gemma3n", 3, "stfs does not know")],
)
def test_llama_cpp_may_go_by_the_count_of_layers(stfs, folder, architecture, layers, words):
    source = alike_layers(layers, architecture).write(folder / "m.gguf")
    assert words in stfs.run("layers", source, "--drop", str(layers - 1), "--commit", code=5).stderr
