"""`stfs quantize`: its bytes, its choice of weights, its config, and what it refuses."""

import json
import random
import re

import numpy as np
import pytest

from support import files, merging, quantising, reference
from support.merging import held_by, noise, wide
from support.quantising import DENSE, EXPERT, LINEAR, QUERY, SCHEMES


def report(stfs, *arguments):
    return json.loads(stfs.run("quantize", "--json", *arguments).stdout)


def settings(folder):
    return json.loads((folder / "config.json").read_text())["quantization_config"]


def is_listed(entries, module):
    return any(re.match(e[3:], module) if e.startswith("re:") else e == module for e in entries)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_the_bytes_are_those_that_the_maker_recorded(stfs, folder, scheme):
    dense = {
        f"{dtype}.0.o_proj.weight": quantising.sample(scheme, dtype) for dtype in quantising.DTYPES
    }
    merging.save(folder / "model.safetensors", dense)
    merging.write_json(folder / "config.json", {"model_type": "llama"})
    errors = {
        e["name"]: e["relative_error"]
        for e in report(stfs, folder, scheme, "--commit")["quantized"]
    }
    stored = reference.load(folder / "model.safetensors").tensors
    for dtype in quantising.DTYPES:
        own = {k.partition("o_proj.")[2]: t.data for k, t in stored.items() if k.startswith(dtype)}
        own.pop("comfy_quant", None)
        assert quantising.digest(own) == quantising.recorded()[scheme][dtype]

    stfs.run("dequantize", folder, "--dtype", "F32", "--commit")
    name = "F32.0.o_proj.weight"
    gap = wide(merging.load(folder / "model.safetensors")[name]) - dense[name]
    assert errors[name] == pytest.approx(np.linalg.norm(gap) / np.linalg.norm(dense[name]), 1e-4)
    assert json.loads((folder / "config.json").read_text()) == {"model_type": "llama"}


@pytest.mark.parametrize("scheme", ["fp8-block", "comfy-nvfp4", "mlx-4"])
def test_it_costs_no_space_resumes_and_is_undone(stfs, folder, scheme):
    before = (quantising.save(folder) / "config.json").read_text()
    mnt = stfs.mount(folder)
    stfs.run("quantize", mnt, scheme)
    shown = (mnt / ".as/model/model.safetensors").read_bytes()
    staged = [path for path in folder.rglob(".*/**/*") if path.is_file()]
    assert 0 < sum(path.stat().st_size for path in staged) < 32_000
    mnt.crash()
    mnt = stfs.mount(folder, "direct_io", "threads=1")
    generator = random.Random(scheme)
    for _ in range(50):
        offset, size = generator.randrange(len(shown)), generator.randrange(1, 9000)
        assert (
            files.read_at(mnt / ".as/model/model.safetensors", offset, size)
            == shown[offset:][:size]
        )
    stfs.run("undo", mnt)
    assert mnt.is_unedited()
    assert (mnt / ".as/model/config.json").read_text() == before
    stfs.run("redo", mnt)
    mnt.umount()
    assert (folder / "model.safetensors").read_bytes() == shown


def test_only_known_linear_layers_are_taken_and_the_config_lists_the_rest(stfs, folder):
    unknown = "model.layers.0.strange.weight"
    quantising.save(folder, {unknown: noise(8, 128, dtype="BF16")})
    shown = stfs.run("quantize", "-n", folder, "int4").stdout
    assert "model.layers.1.mlp.gate.weight: a router" in shown
    assert "quantization_config" not in (folder / "config.json").read_text()
    found = report(stfs, folder, "int4", "--commit")
    assert sorted(entry["name"] for entry in found["quantized"]) == sorted(LINEAR)
    assert sorted(found["left_dense"]) == sorted([*DENSE, unknown])
    ignore = settings(folder)["ignore"]
    assert all(name.removesuffix(".weight") in ignore for name in [*DENSE, unknown])
    assert not any(is_listed(ignore, name.removesuffix(".weight")) for name in LINEAR)
    # Loaders rename towers and routers, and have heads that no file has.
    renamed = ["model.vision_tower.blocks.0.fc1", "model.layers.1.moe.router", "proj_out"]
    assert all(is_listed(ignore, module) for module in renamed)


def test_steps_mix_schemes(stfs, folder):
    stfs.run("quantize", quantising.save(folder), "fp8", "*.0.self_attn.*", "lm_head.weight")
    stfs.run("commit", folder)
    stfs.run("quantize", folder, "int4", "--group", "32", "--commit")
    found = settings(folder)
    first, second = found["config_groups"].values()
    assert (found["format"], second["weights"]["group_size"]) == ("mixed-precision", 32)
    for name in [*LINEAR, "lm_head.weight"]:
        module, is_fp8 = name.removesuffix(".weight"), ".0.self_attn" in name or "head" in name
        lists = first["targets"], second["targets"], found["ignore"]
        assert [is_listed(each, module) for each in lists] == [is_fp8, not is_fp8, False]
    assert "dequantize" in stfs.run("quantize", folder, "nf4", code=2).stderr


def test_mlx_gets_its_experts_stacked(stfs, folder):
    stfs.run("quantize", quantising.save(folder), "mlx-8", "--commit")
    stfs.run("dequantize", folder, "--commit")
    stack = merging.load(folder / "model.safetensors")[
        "model.layers.1.mlp.switch_mlp.up_proj.weight"
    ]
    assert np.allclose(wide(stack[1]), wide(quantising.arrays()[EXPERT]), atol=2e-3)


def test_the_global_scales_of_nvfp4(stfs, folder):
    stfs.run("quantize", quantising.save(folder), "nvfp4", "--commit", "--vllm")
    stored = reference.load(folder / "model.safetensors")
    query, key, output, expert = (
        np.frombuffer(stored[f"{name}_global_scale"].data, np.float32)
        for name in [*LINEAR[:3], EXPERT]
    )
    assert query == key != output
    assert expert == pytest.approx(2688 / np.abs(wide(quantising.arrays()[EXPERT])).max(), 0.01)


def test_a_few_weights_of_another_shape_stay_dense_with_their_kin(stfs, folder):
    quantising.save(folder, {QUERY: noise(100, 128, dtype="BF16")})
    assert {*LINEAR[:2]} < {*report(stfs, "-n", folder, "fp8-block")["left_dense"]}
    assert "[100, 128]" in stfs.run("quantize", folder, "fp8-block", QUERY, code=2).stderr


def with_value(value, dtype="BF16"):
    array = noise(128, 128, dtype=dtype)
    array[77, 3] = value
    return {QUERY: array}


def wide_range():
    """Each value fits in F16, but not its distance from the bias."""
    changed = with_value(40000, "F16")
    changed[QUERY][77, 4] = -40000
    return changed


NARROW = {name: noise(128, 192, dtype="BF16") for name in LINEAR}
FUSED = {"model.layers.0.mlp.experts.down_proj": noise(2, 128, 128, dtype="BF16")}


@pytest.mark.parametrize(
    ("arguments", "changed", "config", "said"),
    [
        ("fp8", with_value(np.nan), {}, f'"{QUERY}" has NaN or Inf'),
        ("mxfp4", with_value(-np.inf), {}, f'"{QUERY}" has NaN or Inf'),
        ("comfy-fp8", with_value(np.nan), {}, f'"{QUERY}" has NaN or Inf'),
        ("int4", with_value(-65504, "F16"), {}, "would overflow"),
        ("fp8", with_value(0, "F64"), {}, "cast it first"),
        ("int4", NARROW, {}, "add --group 64"),
        ("int4 --group 100", {}, {}, "power of two"),
        ("fp8 --group 64", {}, {}, "no choice"),
        ("nf4 --vllm", {}, {}, "leave out --vllm"),
        ("Q4_K_M", {}, {}, "stfs convert"),
        ("fp8", FUSED, {}, "stfs experts --split"),
        ("fp8", FUSED, {"model_type": "gpt_oss"}, "by one; to leave them dense, add --except '*."),
        ("nvfp4", {}, {}, "add --vllm"),
        ("mlx-8", wide_range(), {}, "would overflow"),
        (f"fp8 --except {EXPERT}", {}, {}, "all experts of a layer or none"),
        ("int4 --except *.experts.*", {}, {}, "--vllm"),
        ("fp8 *embed* *.gate.*", {}, {}, "no linear layer"),
        ("fp8 lm_head.weight", {}, {"tie_word_embeddings": True}, "tied"),
        ("mlx-4", {}, {"model_type": "qwen3_next"}, '"qwen3_next" rightly in mlx-4; to go on'),
        ("int4 --vllm", {}, {"model_type": "t5"}, "they do in fp8"),
        ("fp8", {}, {"model_type": "qwen3_mo"}, "--untried"),
        ("fp8", {}, {"model_type": None}, 'no "model_type"'),
        ("fp8", {}, {"model_type": "llava", "text_config": {"model_type": "new"}}, '"new"'),
        ("fp8", {}, {"_class_name": "FluxTransformer2DModel"}, "diffusers cannot load"),
        ("fp8", {}, {"quantization_config": {"quant_method": "mxfp4"}}, "quantised already"),
    ],
)
def test_a_refusal_names_its_cause(stfs, folder, arguments, changed, config, said):
    quantising.save(folder, changed, **config)
    assert said in stfs.run("quantize", folder, *arguments.split(), code=2).stderr
    assert files.names(folder) == ["config.json", "model.safetensors"]


def test_an_untried_type_of_model_is_taken_at_the_users_word(stfs, folder):
    found = report(stfs, quantising.save(folder, model_type="new"), "fp8", "--untried")
    assert len(found["quantized"]) == len(LINEAR)


def test_the_blocks_of_flux_keep_the_layer_that_is_named_like_its_head(stfs, folder):
    names = [f"single_transformer_blocks.0.{end}.weight" for end in ("proj_mlp", "proj_out")]
    arrays = {name: noise(64, 64) for name in [*names, "proj_out.weight"]}
    merging.save(folder / "diffusion_pytorch_model.safetensors", arrays)
    merging.write_json(folder / "config.json", {"_class_name": "FluxTransformer2DModel"})
    assert [each["name"] for each in report(stfs, folder, "nf4", "--commit")["quantized"]] == names[
        :1
    ]
    assert "proj_out" in settings(folder)["llm_int8_skip_modules"]


def test_gpt2_is_turned_for_nf4_and_refused_for_the_others(stfs, folder):
    name = "h.0.mlp.c_fc.weight"
    merging.save(folder / "model.safetensors", {name: noise(64, 128)})
    merging.write_json(folder / "config.json", {"model_type": "gpt2"})
    assert "they do in nf4" in stfs.run("quantize", folder, "fp8", code=2).stderr
    assert "Conv1D" in stfs.run("quantize", folder, "fp8", "--untried", code=2).stderr
    stfs.run("quantize", folder, "nf4")
    stfs.run("dequantize", folder, "--commit")
    assert np.std(wide(merging.load(folder / "model.safetensors")[name]) - noise(64, 128)) < 0.1


def test_only_comfyui_does_without_a_config(stfs, folder):
    path = merging.save(
        folder / "flux.safetensors",
        {"double_blocks.0.img_attn.qkv.weight": np.zeros((16, 32), np.float32)},
    )
    assert "config.json" in stfs.run("quantize", path, "fp8", code=2).stderr
    stfs.run("quantize", path, "comfy-nvfp4", "--commit")
    stfs.run("dequantize", path, "--commit")
    (zeros,) = merging.load(path).values()
    assert zeros.shape == (16, 32)
    assert not zeros.any()


def test_a_weight_that_is_rounded_away_holds_the_commit(stfs, folder):
    quantising.save(folder, {QUERY: (noise(128, 128) / 1e9).astype(merging.DTYPES["BF16"])})
    stfs.run("quantize", folder, "nvfp4", "--vllm", "--commit", code=5)
    assert held_by(stfs, folder) == {"values"}


@pytest.mark.parametrize(
    ("script", "kinds"),
    [
        ("stfs cast $1 f16", {"scales"}),
        ("stfs rm $1 '*.0.*q_proj.weight_scale'", {"scales"}),
        (f"stfs set $1 {QUERY}_scale {LINEAR[1]}_scale", {"scales"}),
        (f"stfs discard $1 {QUERY} {QUERY}_scale", {"scales"}),
        ("stfs discard $1 .as/model/config.json", {"scales"}),
        ("stfs discard $1 'model.*'", {"scales"}),
        ("stfs rm $1 '*.0.norm.weight'", {"config"}),
        ("stfs rm $1 '*.0.*q_proj.*'", {"config"}),
        (f"stfs set $1 {QUERY}_scale {LINEAR[1]}_scale; stfs dequantize $1", {"scales"}),
        ("stfs cast $1 f32 '*norm*'", set()),
    ],
)
def test_later_edits_are_still_reviewed(stfs, folder, script, kinds):
    stfs.run("quantize", quantising.save(folder), "fp8")
    stfs.sh(script, folder)
    assert held_by(stfs, folder) == kinds
