"""Runs the recipes that work on folders as printed, on small models with the names of Llama."""

import json

import numpy as np
import pytest

from support import gguf_files, llamas, merging, pipelines, quantised, reference
from support.merging import assert_merged, noise, wide
from support.processes import is_mounted
from support.recipes import read_recipes

WEIGHT = "model.layers.2.mlp.up_proj.weight"


def make_arrays(seed):
    shapes = {"model.embed_tokens.weight": (500, 8)}
    for layer in range(6):
        shapes[f"model.layers.{layer}.input_layernorm.weight"] = (8,)
        shapes[f"model.layers.{layer}.mlp.up_proj.weight"] = (32, 8)
    return {name: noise(*shape, seed=f"{seed} {name}") for name, shape in shapes.items()}


def save(path, arrays):
    merging.save(path / "model.safetensors", arrays)
    config = {"model_type": "llama", "num_hidden_layers": 6, "vocab_size": 500}
    (path / "config.json").write_text(json.dumps(config, indent=2))
    return arrays


def load(path):
    return merging.load(path / "model.safetensors")


def assert_same(path, arrays):
    assert_merged(load(path), arrays, {})


@pytest.fixture
def base(folder):
    return save(folder / "model", make_arrays("base"))


@pytest.fixture
def follow(stfs, folder):
    def run(heading):
        (folder / "mnt").mkdir()
        result = stfs.sh(read_recipes()[heading], cwd=folder)
        assert not is_mounted(folder / "mnt")
        assert "warning" not in result.output
        return result.stdout

    return run


def test_hunt_a_nan(follow, folder, base):
    save(folder / "run/checkpoint-100", base)
    base[WEIGHT][[1, 4, 4], [0, 2, 7]] = [np.nan, -np.inf, -np.nan]
    save(folder / "run/checkpoint-200", base)
    lines = follow("Hunt a NaN").splitlines()
    assert WEIGHT in lines[1]
    assert lines[2] == "found one"
    assert_same(folder / "run/checkpoint-200", base)
    base[WEIGHT][~np.isfinite(base[WEIGHT])] = 0
    assert_same(folder / "mended", base)


def test_replace_a_chat_template(follow, folder):
    model = gguf_files.language_model()
    model.write(folder / "model.gguf")
    template = "{% for message in messages %}\n{{ message.content }}{% endfor %}"
    (folder / "template.jinja").write_text(template)
    follow("Replace the chat template of a GGUF")
    model.keys["tokenizer.chat_template"] = ("string", template)
    assert gguf_files.read(folder / "model.gguf") == model


def test_quantise_a_fine_tune(stfs, follow, folder):
    arrays = llamas.save(folder / "model")
    module = llamas.QUERY.removesuffix(".weight")
    down, up = merging.factors(module, 128, 256)
    merging.save_peft(folder / "adapter", merging.pair(module, down, up))
    (folder / "evaluate").write_text('#!/bin/sh\ngrep -m1 quantized "$1/config.json"\n')
    (folder / "evaluate").chmod(0o755)
    shown = follow("Quantise a fine-tune for vLLM")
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
    assert "relative L2" in shown
    vector.check(reference.load(folder / "dense/model.safetensors")[vector.name])
    assert "quantization_config" not in (folder / "dense/config.json").read_text()


def test_merge_an_adapter(follow, folder, base):
    module = WEIGHT.removesuffix(".weight")
    down, up = merging.factors(module, 32, 8)
    merging.save_peft(folder / "adapter", merging.pair(module, down, up))
    (folder / "evaluate").write_text('#!/bin/sh\ncp -r "$1" tried-$(ls | grep -c tried)\n')
    (folder / "evaluate").chmod(0o755)
    follow("Find an adapter's best strength")
    change = wide(up) @ wide(down)
    for name, weight in {"tried-0": 0.5, "tried-1": 1, "tried-2": 1.5, "merged": 0.5}.items():
        assert_merged(load(folder / name), base, {WEIGHT: base[WEIGHT] + weight * change})


def test_run_a_fine_tune_in_llama_cpp(stfs, follow, folder):
    arrays = llamas.save(folder / "model")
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
    assert_same(folder / "model", arrays)


def test_average_a_run(follow, folder):
    run = [save(folder / f"run/checkpoint-{step}", make_arrays(step)) for step in (100, 200, 300)]
    (folder / "run/checkpoint-100/trainer_state.json").write_text("{}")
    follow("Average a run")
    mean = {name: sum(wide(arrays[name]) for arrays in run) / 3 for name in run[0]}
    assert_merged(load(folder / "averaged"), run[0], mean)
    saved = {path.name for path in (folder / "averaged").iterdir()}
    assert saved == {"config.json", "model.safetensors"}
    assert_same(folder / "run/checkpoint-100", run[0])


def test_merge_two_fine_tunes(follow, folder, base):
    tuned = [save(folder / name, make_arrays(name)) for name in ("math", "code")]
    follow("Merge two fine-tunes")
    merged = {
        name: merging.ties(values, values, [each[name] for each in tuned], [1, 1], 0.5)
        for name, values in base.items()
    }
    assert_merged(load(folder / "merged"), base, merged)


def test_bake_an_image_lora(follow, folder):
    name = "model.diffusion_model.input_blocks.4.1.proj_in.weight"
    model, (down, up) = {name: noise(6, 6)}, merging.factors("proj_in", 6, 6)
    merging.save(folder / "sd.safetensors", model)
    adapter = merging.pair("lora_unet_down_blocks_1_attentions_0_proj_in", down, up)
    merging.save(folder / "style.safetensors", adapter)
    follow("Bake a LoRA into an image model")
    baked = merging.load(folder / "baked.safetensors")
    assert_merged(baked, model, {name: model[name] + 0.8 * wide(up) @ down})


def test_extract_an_adapter(follow, stfs, folder, base):
    tuned = make_arrays("tuned")
    save(folder / "tuned", tuned)
    assert "100.0%  model.layers.2.mlp.up_proj" in follow("Extract an adapter from a fine-tune")
    stfs.run("merge", "model", "--lora", "extracted", "--commit", cwd=folder)
    assert_merged(load(folder / "model"), base, {name: wide(tuned[name]) for name in tuned})


def test_shrink_a_pipeline(follow, folder):
    pipelines.write(folder / "pipeline")
    follow("Shrink a pipeline")
    small = pipelines.load(folder / "small")
    assert small["vae"] == pipelines.sample()["vae"]
    assert {tensor.dtype for tensor in small["unet"].tensors.values()} == {"F16"}
