"""What besides its own tensors decides the values of a weight is applied, or refused by name."""

import json

import ml_dtypes
import numpy as np
import pytest

from support import quantised, reference
from support.models import Model, Tensor
from support.quantised import array, tensor

RANDOM = np.random.default_rng(0)
CODES = RANDOM.integers(-15, 16, (24, 40)).astype(ml_dtypes.float8_e4m3fn)
CHANNELS = {"num_bits": 8, "type": "float", "strategy": "channel"}
BY_CHANNEL = {"quant_method": "compressed-tensors", "config_groups": {"g": {"weights": CHANNELS}}}


def write(folder, arrays, **config):
    Model({name: tensor(values) for name, values in arrays.items()}).write(
        folder / "model.safetensors"
    )
    if config:
        (folder / "config.json").write_text(json.dumps(config))
    return folder


def dense(stfs, folder):
    output = stfs.root / "dense.safetensors"
    output.unlink(missing_ok=True)
    stfs.run("convert", folder, output, "-o", "dequantize=F32")
    return {name: array(found) for name, found in reference.load(output).tensors.items()}


def refusal(stfs, folder):
    return stfs.run("convert", folder, "refused", "-o", "dequantize", code=3).stderr


def moved(scheme, module):
    vector = quantised.vector(scheme)
    for name in list(vector.model.tensors):
        vector.model.rename(name, name.replace("layer", module))
    return vector


@pytest.mark.parametrize(("shape", "block"), [((), None), ((24,), None), ((3, 2), [8, 20])])
def test_inverse_scales_divide(stfs, folder, shape, block):
    scales = RANDOM.uniform(50, 900, shape).astype(np.float32)
    arrays = {"l.weight": CODES, "l.weight_scale_inv": scales}
    settings = {"quant_method": "fp8", "weight_block_size": block}
    write(folder, arrays, quantization_config={**settings, "weight_scale_semantics": "inverse"})
    spread = np.kron(scales, np.ones(block, np.float32)) if block else scales[..., None]
    assert np.array_equal(dense(stfs, folder)["l.weight"], CODES.astype(np.float32) / spread)
    (folder / "config.json").unlink()
    assert "config.json" in refusal(stfs, folder)


@pytest.mark.parametrize("has_blocks", [False, True])
def test_mistrals_own_files(stfs, folder, tmp_path, has_blocks):
    scales = RANDOM.uniform(size=(3, 2) if has_blocks else ()).astype(np.float32)
    write(folder, {"wq.weight": CODES, "wq.qscale_weight": scales, "wq.qscale_act": np.float32(3)})
    settings = {"qformat_weight": "fp8_e4m3", "qscheme_act": "TENSOR"}
    settings |= {"block_size_out": 8, "block_size_in": 20} if has_blocks else {}
    (folder / "params.json").write_text(json.dumps({"dim": 40, "quantization": settings}))
    spread = np.kron(scales, np.ones((8, 20), np.float32)) if has_blocks else scales
    ((name, values),) = dense(stfs, folder).items()
    assert name == "wq.weight"
    assert np.array_equal(values, CODES.astype(np.float32) * spread)
    stfs.run("convert", folder, "out", "-o", "dequantize")
    assert json.loads((tmp_path / "out/params.json").read_text()) == {"dim": 40}


def test_fp8_with_a_scale_of_an_unknown_name_is_not_plain(stfs, folder):
    write(folder, {"l.weight": CODES, "l.w_scale_factor": np.float32(2)})
    assert "looks quantised" in refusal(stfs, folder)


@pytest.mark.parametrize(
    ("layer", "activation"),
    [("dense_4h_to_h", "act"), ("dense_4h_to_h", "gelu_impl"), ("fc_out", "act"), ("other", "act")],
)
def test_awq_takes_its_factors_out_again(stfs, folder, layer, activation):
    vector = moved("awq", f"mlp.{layer}")
    plain = dense(stfs, vector.write(folder))[f"mlp.{layer}.weight"]
    factors = RANDOM.uniform(0.3, 3, plain.shape[1]).astype(np.float16)
    vector.model[f"mlp.{activation}.scales"] = tensor(factors)
    if layer == "other":
        assert "mlp.act.scales" in refusal(stfs, vector.write(folder))
        return
    (values,) = dense(stfs, vector.write(folder)).values()
    assert np.array_equal(values, plain / factors.astype(np.float32))


@pytest.mark.parametrize("layout", ["gptq", "gptq_v2"])
@pytest.mark.parametrize("stored", [0x77777777, 0x88888888])
def test_symmetric_gptq_has_its_zero_in_the_middle(stfs, folder, layout, stored):
    zeros = np.full((2, 1), stored, np.uint32).view(np.int32)
    arrays = {"l.qweight": np.full((4, 8), 0x33333333, np.int32), "l.qzeros": zeros}
    arrays["l.scales"] = np.ones((2, 8), np.float16)
    settings = {"quant_method": "gptq", "bits": 4, "group_size": 16, "checkpoint_format": layout}
    write(folder, arrays, quantization_config={**settings, "sym": True})
    assert (dense(stfs, folder)["l.weight"] == 3 - 8).all()

    # Many asymmetric models say that they are symmetric, and loaders go by their zeros.
    zeros[1] = 0x22222222
    write(folder, arrays)
    assert dense(stfs, folder)["l.weight"][0, 0] == 3 - stored % 16 - (layout == "gptq")


@pytest.mark.parametrize("place", ["header", "header and markers", "markers"])
def test_post_processed_nvfp4(stfs, folder, place):
    vector = quantised.vector("nvfp4-modelopt" if place == "header" else "nvfp4-comfy")
    settings = {"quant_method": "modelopt", "quant_algo": "NVFP4"}
    if place == "markers":
        vector.config = {"quantization_config": settings}
    else:
        vector.model.metadata["quantization_config"] = json.dumps(settings)
    assert "post-processed" in refusal(stfs, vector.write(folder))


def test_settings_in_the_header_count_and_go(stfs, folder, tmp_path):
    vector = quantised.vector("fp8-block")
    vector.model.metadata = {"quantization_config": json.dumps(vector.settings), "quantiser": "me"}
    vector.config = None
    stfs.run("convert", vector.write(folder), "out.safetensors", "-o", vector.option)
    saved = reference.load(tmp_path / "out.safetensors")
    vector.check(saved["layer.weight"])
    assert saved.metadata == {"quantiser": "me"}
    vector.model.metadata["quant_rotation"] = '{"size": 64}'
    assert "quant_rotation" in refusal(stfs, vector.write(folder))


@pytest.mark.parametrize(
    ("rows", "columns", "bias", "stated", "is_clear"),
    [
        (32, 64, False, False, True),
        (24, 64, True, False, True),
        (24, 64, False, False, False),
        (32, 58, True, False, False),
        (24, 59, False, True, True),
    ],
)
def test_comfys_padding(stfs, folder, rows, columns, bias, stated, is_clear):
    codes = np.zeros((32, 64), np.uint8)
    codes[:rows, :columns] = 2
    marker = {"format": "nvfp4", "orig_shape": [rows, columns] if stated else None}
    arrays = {
        "l.weight": codes[:, ::2] << 4 | codes[:, 1::2],
        "l.weight_scale": np.ones((128, 4), ml_dtypes.float8_e4m3fn),
        "l.weight_scale_2": np.float32(3),
        "l.comfy_quant": np.frombuffer(json.dumps(marker).encode(), np.uint8),
    }
    write(folder, arrays | ({"l.bias": np.zeros(rows, np.float32)} if bias else {}))
    if is_clear:
        assert np.array_equal(dense(stfs, folder)["l.weight"], np.full((rows, columns), 3))
    else:
        assert "orig_shape" in refusal(stfs, folder)


def split_experts(count):
    """The stored arrays, in which one weight is dense, and the fused ones that they stand for."""
    stored, turned = {}, {"gate": [], "up": [], "down": []}
    for expert in range(count):
        for part, matrices in turned.items():
            codes = RANDOM.permutation(CODES.T if part == "down" else CODES)
            scales = RANDOM.uniform(size=(len(codes), 1)).astype(np.float32)
            matrices.append((codes.astype(np.float32) * scales).T)
            name = f"layers.0.experts.{expert}.{part}_proj.weight"
            is_dense = (expert, part) == (0, "gate")
            stored |= {name: matrices[-1].T} if is_dense else {name: codes, name + "_scale": scales}
    return stored, {
        "layers.0.experts.gate_up_proj": np.concatenate([turned["gate"], turned["up"]], 2),
        "layers.0.experts.down_proj": np.stack(turned["down"]),
    }


def test_the_experts_of_llama_4_are_fused(stfs, folder):
    stored, fused = split_experts(11)
    write(folder, dict(sorted(stored.items())), model_type="llama4", quantization_config=BY_CHANNEL)
    found = dense(stfs, folder)
    assert found.keys() == fused.keys()
    assert all(np.array_equal(found[name], fused[name]) for name in fused)
    assert "dequantise to their dtype" in refusal(stfs, folder)


def test_fused_experts_are_merged_from_a_file_that_is_gone(stfs, folder):
    stored, fused = split_experts(11)
    write(folder, stored, model_type="llama4", quantization_config=BY_CHANNEL)
    blank = Model({name: tensor(np.zeros_like(values)) for name, values in fused.items()})
    target = blank.write(stfs.root / "target.safetensors")
    assert "copied" not in stfs.run("merge", target, folder, "-o", "dequantize=F32").stderr
    (folder / "model.safetensors").unlink()
    stfs.run("commit", target)
    found = reference.load(target)
    assert all(np.array_equal(array(found[name]), fused[name] / 2) for name in fused)


@pytest.mark.parametrize("missing", [".1.", ".2.up", ".0.down"])
def test_experts_with_a_gap(stfs, folder, missing):
    stored = {name: values for name, values in split_experts(3)[0].items() if missing not in name}
    write(folder, stored, model_type="llama4_text", quantization_config=BY_CHANNEL)
    said = stfs.run("convert", folder, "out", "-o", "dequantize=F32", code=3).stderr
    assert "gap" in said or "is missing" in said


def test_experts_that_a_loader_joins_and_those_that_none_does(stfs, folder):
    stored, _ = split_experts(2)
    stored = {f"model.{name}": values for name, values in stored.items()}
    write(folder, stored, model_type="qwen3_moe", quantization_config=BY_CHANNEL)
    assert len(dense(stfs, folder)) == 6
    write(folder, stored, model_type="qwen3_vl_moe", quantization_config=BY_CHANNEL)
    assert "cannot join" in refusal(stfs, folder)


GPT2, BIGCODE = {"model_type": "gpt2"}, {"model_type": "gpt_bigcode"}


@pytest.mark.parametrize(
    ("scheme", "module", "config", "is_turned"),
    [
        ("bnb-int8", "decoder.h.0.mlp.c_fc", {"decoder": GPT2, "encoder": BIGCODE}, True),
        ("bnb-int8", "encoder.h.0.mlp.c_fc", {"decoder": GPT2, "encoder": BIGCODE}, False),
        ("bnb-int8", "language_model.h.0.mlp.c_fc", {"text_config": GPT2}, True),
        ("bnb-int8", "vision.resblocks.0.mlp.c_fc", {"text_config": GPT2}, False),
        ("bnb-int8", "transformer.h.0.mlp.c_fc", {}, None),
        ("fp8-modelopt", "h.0.mlp.c_fc", GPT2, True),
        ("mlx-3", "model.h.0.mlp.c_fc", GPT2, False),
    ],
)
def test_which_weights_are_turned_back(stfs, folder, scheme, module, config, is_turned):
    (linear,) = dense(stfs, quantised.vector(scheme).write(folder)).values()
    vector = moved(scheme, module)
    vector.config = (vector.config or {}) | config
    if is_turned is None:
        assert '"model_type"' in refusal(stfs, vector.write(folder))
        return
    (found,) = dense(stfs, vector.write(folder)).values()
    assert np.array_equal(found, linear.T if is_turned else linear)


@pytest.mark.parametrize(
    "scheme", ["fp8-block", "mxfp4-gpt-oss", "nvfp4-modelopt", "gptq-v1-4", "awq", "int8", "mlx-4"]
)
def test_an_unknown_key(stfs, folder, scheme):
    vector = quantised.vector(scheme)
    vector.settings.update(nothing=None, no_modules=[], modules_to_not_convert=["head"])
    assert dense(stfs, vector.write(folder)).keys() == {vector.name}
    vector.settings["hadamard"] = 64
    assert '"hadamard": 64' in refusal(stfs, vector.write(folder))


def test_unknown_keys_further_in(stfs, folder):
    vector = quantised.vector("packed-4")
    vector.settings["config_groups"]["group_0"]["weights"]["interleaved"] = False
    assert '"interleaved": false' in refusal(stfs, vector.write(folder))
    vector = quantised.vector("gptq-v1-4")
    vector.settings["dynamic"] = {"+:layer": {"format": "gptq_v2"}}
    assert '"format": "gptq_v2"' in refusal(stfs, vector.write(folder))
    (folder / "config.json").unlink()
    vector = quantised.vector("nvfp4-comfy")
    vector.model["layer.comfy_quant"] = Tensor.of_bytes(b'{"format": "nvfp4", "convrot": true}')
    assert '"convrot": true' in refusal(stfs, vector.write(folder))


@pytest.mark.parametrize("change", [{"rotation": "hadamard"}, {"checkpoint_format": "gptq_v2"}])
def test_a_second_file_of_settings(stfs, folder, change):
    vector = quantised.vector("gptq-v1-4")
    (vector.write(folder) / "quantize_config.json").write_text(json.dumps(vector.settings | change))
    assert "quantize_config.json" in refusal(stfs, folder)


def test_the_settings_of_a_part(stfs, folder):
    vector = quantised.vector("awq")
    vector.config = {"llm_config": vector.config}
    assert dense(stfs, vector.write(folder))["layer.weight"].shape == tuple(vector.shape)


@pytest.mark.parametrize(
    ("scheme", "name"),
    [
        ("gptq-v1-4", "layer.smooth"),
        ("bnb-nf4", "layer.lora_A.default.weight"),
        ("mxfp4-gpt-oss", "layer.down_proj_offsets"),
    ],
)
def test_a_leftover_of_a_quantised_module(stfs, folder, scheme, name):
    vector = quantised.vector(scheme)
    vector.model["layer.down_proj_bias" if "gpt-oss" in scheme else "layer_norm.weight"] = tensor(
        np.ones(3, np.float32)
    )
    assert len(dense(stfs, vector.write(folder))) == 2
    vector.model[name] = tensor(np.ones(3, np.float32))
    assert name in refusal(stfs, vector.write(folder))


@pytest.mark.parametrize(("scale", "code"), [(4000, 0), (5000, 5)])
def test_values_beyond_f16_hold_the_commit(stfs, folder, scale, code):
    write(folder, {"l.weight": CODES, "l.weight_scale": np.float32(scale)})
    said = stfs.run("convert", folder, "half", "-o", "dequantize=F16", code=code).stderr
    assert ("accept=values" in said) == bool(code)
    stfs.run("convert", folder, "wide", "-o", "dequantize=BF16")


@pytest.mark.parametrize("key", ["weight_scale_semantics", "never_heard_of"])
def test_edits_on_a_model_that_now_reads_otherwise(stfs, folder, tmp_path, key):
    """A key that came after the edits is to them as one that their stfs did not look at."""
    vector = quantised.vector("fp8-block")
    options = f"{vector.option},output={tmp_path}/mine.safetensors"
    stfs.run("rename", vector.write(folder), "layer", "mine", "-o", options)
    vector.settings[key] = "inverse"
    vector.write_config(folder)
    assert "an earlier stfs" in stfs.run("commit", folder, "-o", options, code=5).stderr
    mnt = stfs.mount(folder, options)
    assert [warning["kind"] for warning in mnt.status()["warnings"]] == ["scales"]
    mnt.umount("-o", "accept=scales")
    vector.check(reference.load(tmp_path / "mine.safetensors")["mine.weight"])
