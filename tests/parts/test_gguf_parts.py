"""The verbs on a GGUF, whose keys follow as a config does."""

import re
import struct

import pytest

from support import gguf_files, models
from support.gguf_files import noise, read
from support.models import Tensor

COUNT, INNER = "llama.block_count", "llama.feed_forward_length"


@pytest.fixture
def model():
    return gguf_files.language_model(4)


def restacked(model, picks):
    """The tensors of `model`, with each pick's layer of its own model."""
    tensors = {name: tensor for name, tensor in model.tensors.items() if name[:4] != "blk."}
    for place, (other, layer) in enumerate(picks):
        for name, tensor in other.tensors.items():
            if name.startswith(f"blk.{layer}."):
                tensors[re.sub(r"\d+", str(place), name)] = tensor
    return tensors


def test_counts_and_lists_follow_the_layers(stfs, folder, model):
    model.keys["llama.leading_dense_block_count"] = ("u32", 1)
    model.keys["llama.nextn_predict_layers"] = ("u32", 1)
    model.keys["llama.rope.dimension_sections"] = ("i32", [1, 2, 3, 4])
    first = model.write_split(folder / "m", [5, 5, 5])
    assert "at their end" in stfs.run("layers", first, "1+0", code=2).stderr
    assert COUNT in stfs.run("layers", first, "0+0+2+1", "--commit").stdout
    model.tensors = restacked(model, [(model, layer) for layer in [0, 0, 2, 1, 3]])
    model.keys[COUNT] = ("u32", 5)
    model.keys[INNER] = ("u32", [64, 64, 64, 96, 96])
    model.keys["llama.leading_dense_block_count"] = ("u32", 2)
    assert read(first) == model


def test_layers_and_tensors_of_another_gguf(stfs, folder, model):
    other = gguf_files.language_model(2)
    other.tensors["blk.1.attn_k.weight"] = noise("Q8_0", [16, 32])
    other.tensors["output.weight"] = noise("Q4_0", [4, 32])
    target, donor = model.write(folder / "m.gguf"), other.write(folder / "other.gguf")
    stfs.run("layers", target, f"{donor}::1", "2")
    stfs.run("graft", target, donor, "output.weight", "--commit")
    model.tensors = restacked(model, [(other, 1), (model, 2)])
    model.tensors["output.weight"] = other.tensors["output.weight"]
    model.keys |= {COUNT: ("u32", 2), INNER: ("u32", [96, 64])}
    assert read(target) == model
    plain = models.sample().write(folder / "plain.safetensors")
    assert "only one of" in stfs.run("graft", target, plain, code=2).stderr
    part = f"{plain}::step"
    assert "only one of" in stfs.run("set", target, "blk.0.attn_k.weight", part, code=2).stderr

    other.keys["llama.attention.head_count_kv"] = ("u32", 1)
    stfs.run("layers", target, "0", f"{other.write(donor)}::1")
    assert "another llama.attention.head_count_kv" in stfs.run("commit", target, code=5).stderr


def test_a_layer_of_one_kind_takes_the_place_of_another(stfs, folder, model):
    for layer in (1, 3):
        model.tensors[f"blk.{layer}.ssm_in.weight"] = model.tensors.pop(
            f"blk.{layer}.attn_k.weight"
        )
    source = model.write(folder / "m.gguf")
    stfs.run("layers", source, "0+0+2+3", "--commit")
    assert read(source).tensors == restacked(model, [(model, layer) for layer in [0, 0, 2, 3]])


def test_what_no_key_can_follow_is_refused(stfs, folder):
    model = gguf_files.language_model(4, "gemma2")
    source = model.write(folder / "m.gguf")
    assert "whole periods" in stfs.run("layers", source, "--drop", "1", code=2).stderr
    stfs.run("layers", "-n", source, "--drop", "1:3")
    model.keys["gemma2.special_layer"] = ("u32", 2)
    assert "special_layer" in stfs.run("layers", model.write(source), "2:4", code=2).stderr
    stfs.run("layers", source, "--drop", "3", "--commit")
    assert read(source).keys["gemma2.block_count"] == ("u32", 3)


def mixture(experts, architecture="llama", **counts):
    """It has the experts of these numbers, each with its own bytes."""
    model = gguf_files.language_model(2, architecture)
    counts = {"expert_count": len(experts), "expert_used_count": 2, **counts}
    model.keys |= {f"{architecture}.{name}": ("u32", count) for name, count in counts.items()}
    parts = {
        "ffn_gate_inp.weight": ("F32", [32]),
        "exp_probs_b.bias": ("F32", []),
        "ffn_up_exps.weight": ("Q4_0", [2, 32]),
        "ffn_down_exps.weight": ("Q4_K", [1, 256]),
    }
    for layer in range(2):
        for name, (dtype, shape) in parts.items():
            data = b"".join(noise(dtype, shape, (layer, expert)).data for expert in experts)
            model.tensors[f"blk.{layer}.{name}"] = Tensor(dtype, [len(experts), *shape], data)
    return model


def test_experts_are_kept_with_their_blocks_and_their_counts(stfs, folder):
    groups = {"expert_group_count": 4, "expert_group_used_count": 2}
    source = mixture(range(8), **groups).write(folder / "m.gguf")
    for words, arguments in {
        "keep more": ["--keep", "0:4"],
        "at least that many": ["--keep", "0"],
        "only one way": ["--split"],
    }.items():
        assert words in stfs.run("experts", source, *arguments, code=2).stderr
    stfs.run("experts", source, "--keep", "6:8+0:4", "--commit")
    assert read(source) == mixture([6, 7, 0, 1, 2, 3], **groups | {"expert_group_count": 3})
    mixture(range(4), "llama4").write(source)
    assert "llama4" in stfs.run("experts", source, "--keep", "0:2", code=2).stderr


def test_values_in_blocks_are_computed_on_only_after_a_cast(stfs, folder, model, tmp_path):
    name = "blk.0.attn_k.weight"
    codes = bytes(range(32))
    model.tensors[name] = Tensor("Q8_0", [1, 32], b"\0\x3c" + codes)
    blocks, plain = model.write(folder / "blocks.gguf"), model.write(folder / "plain.gguf")
    stfs.run("cast", plain, "F32", name)
    for arguments in [
        ["calc", blocks, "x + 1", name],
        ["calc", plain, "x + b", name, "--let", f"b={blocks}"],
        ["merge", blocks, blocks, "--only", name],
        ["merge", plain, blocks, "--only", name],
    ]:
        assert "`stfs cast` it to F32" in stfs.run(*arguments, code=2).stderr
    stfs.run("calc", plain, "x + 1", name, "--commit")
    assert read(plain).tensors[name].data == struct.pack("<32f", *range(1, 33))

    assert "is GGUF" in stfs.run("merge", plain, "--lora", blocks, code=2).stderr
    assert (
        "is GGUF" in stfs.run("lora", "out", plain, "--base", blocks, "--rank", "1", code=2).stderr
    )
    assert "writes no GGUF" in stfs.run("lora", "out.gguf", plain, code=2).stderr
    assert not list(tmp_path.glob("out*"))
