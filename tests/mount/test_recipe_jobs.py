"""Runs the recipes that work on folders as printed, on a small model with the names of GPT-2."""

import json

import ml_dtypes
import numpy as np
import pytest
from PIL import Image

from support import llamas, merging, pipelines, quantised, reference
from support.merging import assert_merged, noise, wide
from support.processes import is_mounted
from support.recipes import read_recipes

WEIGHT = "transformer.h.2.mlp.c_fc.weight"
EMBEDDING = "transformer.wte.weight"


def make_arrays(seed):
    shapes = {EMBEDDING: (500, 8), "transformer.wpe.weight": (16, 8)}
    for layer in range(6):
        shapes[f"transformer.h.{layer}.ln_1.weight"] = (8,)
        shapes[f"transformer.h.{layer}.mlp.c_fc.weight"] = (8, 32)
        shapes[f"transformer.h.{layer}.mlp.c_fc.bias"] = (32,)
    return {name: noise(*shape, seed=f"{seed} {name}") for name, shape in shapes.items()}


def save(path, arrays):
    merging.save(path / "model.safetensors", arrays)
    (path / "config.json").write_text(json.dumps({"n_layer": 6, "vocab_size": 500}, indent=2))


def load(path):
    return merging.load(path / "model.safetensors")


def assert_same(path, arrays):
    assert_merged(load(path), arrays, {})


@pytest.fixture
def gpt2(folder):
    arrays = make_arrays("gpt2")
    save(folder / "gpt2", arrays)
    return arrays


@pytest.fixture
def follow(stfs, folder):
    def run(heading):
        (folder / "mnt").mkdir()
        result = stfs.sh(read_recipes()[heading], cwd=folder)
        assert not is_mounted(folder / "mnt")
        assert "warning" not in result.output
        return result.stdout

    return run


def test_look_inside(follow, folder, gpt2):
    shown = follow("Look inside a model")
    assert "transformer.h.{0..5}.mlp.c_fc.weight" in shown
    assert np.array_equal(np.float32(shown.splitlines()[-1].split()), gpt2[EMBEDDING][464, :4])
    positions = folder / "transformer.wpe.weight.npy"
    assert np.array_equal(np.load(positions), gpt2[positions.stem])
    Image.open(positions.with_suffix(".png")).verify()


def test_hunt_a_nan(follow, folder, gpt2):
    save(folder / "run/checkpoint-100", gpt2)
    gpt2[WEIGHT][[1, 4, 4], [0, 7, 31]] = [np.nan, -np.inf, -np.nan]
    save(folder / "run/checkpoint-200", gpt2)
    lines = follow("Hunt a NaN").splitlines()
    assert WEIGHT in lines[1]
    assert lines[2:5] == ["found one", "2", "5"]
    assert_same(folder / "run/checkpoint-200", gpt2)
    gpt2[WEIGHT][~np.isfinite(gpt2[WEIGHT])] = 0
    assert_same(folder / "mended", gpt2)


def test_quantise_a_fine_tune(stfs, follow, folder):
    arrays = llamas.save(folder / "llama")
    module = llamas.QUERY.removesuffix(".weight")
    down, up = merging.factors(module, 128, 256)
    merging.save_peft(folder / "adapter", merging.pair(module, down, up))
    (folder / "evaluate").write_text('#!/bin/sh\ngrep -m1 quantized "$1/config.json"\n')
    (folder / "evaluate").chmod(0o755)
    shown = follow("Quantise a fine-tune")
    assert shown.index("pack-quantized") < shown.index("float-quantized")
    stfs.run("convert", folder / "small", folder / "back", "-o", "dequantize=F32")
    expected = wide(arrays[llamas.QUERY]) + wide(up) @ wide(down)
    assert np.std(load(folder / "back")[llamas.QUERY] - expected) < 0.04 * np.std(expected)


def test_dequantise(follow, folder):
    vector = quantised.vector("mxfp4-gpt-oss")
    assert vector.dtype == "BF16"
    (folder / "quantised").mkdir()
    vector.write(folder / "quantised")
    save(folder / "original", {vector.name: noise(*vector.shape, dtype="BF16")})
    shown = follow("Dequantise")
    assert "mxfp4" in shown
    assert "relative L2" in shown
    vector.check(reference.load(folder / "dense/model.safetensors")[vector.name])
    assert "quantization_config" not in (folder / "dense/config.json").read_text()


def test_merge_an_adapter(follow, folder, gpt2):
    module = WEIGHT.removesuffix(".weight")
    down, up = merging.factors(module, 32, 8)
    merging.save_peft(folder / "adapter", merging.pair(module, down, up), fan_in_fan_out=True)
    (folder / "evaluate").write_text('#!/bin/sh\ncp -r "$1" tried-$(ls | grep -c tried)\n')
    (folder / "evaluate").chmod(0o755)
    follow("Merge an adapter")
    change = (wide(up) @ wide(down)).T
    for name, weight in {"tried-0": 0.5, "tried-1": 1, "tried-2": 1.5, "merged": 0.5}.items():
        assert_merged(load(folder / name), gpt2, {WEIGHT: gpt2[WEIGHT] + weight * change})


def test_run_a_fine_tune_in_llama_cpp(stfs, follow, folder):
    arrays = llamas.save(folder / "llama")
    module = llamas.QUERY.removesuffix(".weight")
    down, up = merging.factors(module, 128, 256)
    merging.save_peft(folder / "adapter", merging.pair(module, down, up))
    (folder / "llama-cli").write_text('#!/bin/sh\ncp "$2" tried.gguf\n')
    (folder / "llama-cli").chmod(0o755)
    stfs.environment["PATH"] = f"{folder}:{stfs.environment['PATH']}"
    follow("Run a fine-tune in llama.cpp")
    assert (folder / "tried.gguf").read_bytes() == (folder / "tuned.gguf").read_bytes()
    stfs.run("convert", folder / "tuned.gguf", folder / "back", "-o", "dequantize")
    expected = wide(arrays[llamas.QUERY]) + wide(up) @ wide(down)
    assert np.std(load(folder / "back")[llamas.QUERY] - expected) < 0.1 * np.std(expected)
    assert_same(folder / "llama", arrays)


def test_merge_models(follow, folder, gpt2):
    tuned = make_arrays("tuned")
    save(folder / "tuned", tuned)
    follow("Merge models")
    mixed = {name: 0.75 * wide(gpt2[name]) + 0.25 * wide(tuned[name]) for name in gpt2}
    del mixed[EMBEDDING]
    assert_merged(load(folder / "merged"), gpt2, mixed)


def test_bake_an_image_lora(follow, folder):
    name = "model.diffusion_model.input_blocks.4.1.proj_in.weight"
    model, (down, up) = {name: noise(6, 6)}, merging.factors("proj_in", 6, 6)
    merging.save(folder / "sd.safetensors", model)
    adapter = merging.pair("lora_unet_down_blocks_1_attentions_0_proj_in", down, up)
    merging.save(folder / "style.safetensors", adapter)
    follow("Bake a LoRA into an image model")
    baked = merging.load(folder / "baked.safetensors")
    assert_merged(baked, model, {name: model[name] + 0.8 * wide(up) @ down})


def test_extract_an_adapter(follow, stfs, folder, gpt2):
    tuned = make_arrays("tuned")
    save(folder / "tuned", tuned)
    assert "100.0%  transformer.h.2.mlp.c_fc" in follow("Extract an adapter from a fine-tune")
    stfs.run("merge", "gpt2", "--lora", "extracted", "--commit", cwd=folder)
    assert_merged(load(folder / "gpt2"), gpt2, {name: wide(tuned[name]) for name in tuned})


def test_shrink_a_pipeline(follow, folder):
    pipelines.write(folder / "pipeline")
    follow("Shrink a pipeline")
    small = pipelines.load(folder / "small")
    assert small["vae"] == pipelines.sample()["vae"]
    assert {tensor.dtype for tensor in small["unet"].tensors.values()} == {"F16"}
    assert pipelines.load(folder / "also-small") == small


def test_undo(follow, folder, gpt2):
    follow("Undo a mistake")
    cast = {name: gpt2[name].astype(ml_dtypes.bfloat16) for name in gpt2 if ".ln_" not in name}
    assert_same(folder / "gpt2", gpt2 | cast)
