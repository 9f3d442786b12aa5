"""What is not known, or does not fit, is refused by name and never guessed."""

import json
import struct
from dataclasses import replace

import pytest

from support import files, quantised
from support.models import Tensor, byte_size


def refusal(stfs, folder):
    output = stfs.run("convert", folder, "dense", "-o", "dequantize", code=3).stderr
    assert not (stfs.root / "dense").exists()
    return output


@pytest.mark.parametrize(
    ("scheme", "key", "value"),
    [
        ("fp8-block", "quant_method", "hqq"),
        ("fp8-block", "weight_block_size", [0, 32]),
        ("gptq-v1-4", "checkpoint_format", "gptq_p"),
        ("gptq-v1-4", "checkpoint_format", "marlin"),
        ("gptq-v1-4", "bits", 5),
        ("gptq-v1-4", "group_size", "32"),
        ("awq", "version", "gemv"),
        ("awq", "backend", "llm-awq"),
        ("nvfp4-modelopt", "quant_algo", "NVFP4_SVD"),
        ("packed-4", "format", "marlin-24"),
        ("packed-4", "transform_config", {"config_groups": {"u": {"type": "hadamard"}}}),
        ("mlx-4", "mode", "mxfp4"),
        ("mlx-4", "bits", 7),
    ],
)
def test_an_unknown_variant(stfs, folder, scheme, key, value):
    vector = quantised.vector(scheme)
    vector.settings[key] = value
    assert f'"{key}": {json.dumps(value)}' in refusal(stfs, vector.write(folder))
    found = json.loads(stfs.run("check", "--json", folder).stdout)["quantization"]
    assert key in found["refusal"]
    assert found["dense_parameters"] is None


def test_an_unknown_format_of_comfy(stfs, folder):
    vector = quantised.vector("nvfp4-comfy")
    vector.model["layer.comfy_quant"] = Tensor.of_bytes(b'{"format": "convrot_w4a4"}')
    assert "convrot_w4a4" in refusal(stfs, vector.write(folder))


@pytest.mark.parametrize(
    "scheme", ["fp8-block", "nvfp4-modelopt", "gptq-v1-4", "awq", "packed-4", "mlx-4", "int8"]
)
def test_tensors_that_need_their_config(stfs, folder, scheme):
    vector = quantised.vector(scheme)
    vector.config = None
    assert "config.json" in refusal(stfs, vector.write(folder))


SCHEMES = ["fp8-block", "mxfp4-gpt-oss", "nvfp4-modelopt", "gptq-v1-4-act-order", "awq"]
SCHEMES += ["packed-4-zeros", "bnb-nf4-nested", "mlx-4"]


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_tensor_that_is_missing_or_too_short(stfs, folder, scheme):
    for name, tensor in quantised.vector(scheme).model.tensors.items():
        if name == "layer.input_scale":
            continue
        vector = quantised.vector(scheme)
        del vector.model[name]
        assert '"layer.' in refusal(stfs, vector.write(folder))
        shape = [tensor.shape[0] // 2, *tensor.shape[1:]] if tensor.shape else [0]
        data = tensor.data[: byte_size(tensor.dtype, shape)]
        vector.model[name] = Tensor(tensor.dtype, shape, data)
        assert '"layer.' in refusal(stfs, vector.write(folder))


def test_a_transposed_grid(stfs, folder):
    vector = quantised.vector("fp8-block")
    scales = vector.model["layer.weight_scale_inv"]
    vector.model["layer.weight_scale_inv"] = replace(scales, shape=scales.shape[::-1])
    assert '"layer.weight_scale_inv" is F32 [3, 2]' in refusal(stfs, vector.write(folder))


@pytest.mark.parametrize("index", [3, -1, 2**31 - 1])
def test_an_index_out_of_range(stfs, folder, index):
    vector = quantised.vector("gptq-v1-4-act-order")
    vector.model.patch("layer.g_idx", 40, struct.pack("<i", index))
    assert f'"layer.g_idx" names group {index}' in refusal(stfs, vector.write(folder))


def test_two_groups_of_the_config_that_both_fit(stfs, folder):
    vector = quantised.vector("fp8-block-ragged")
    groups = vector.settings["config_groups"]
    groups["other"] = {"weights": {**groups["group_0"]["weights"], "block_structure": [6, 32]}}
    assert '"group_0" or "other"' in refusal(stfs, vector.write(folder))


def test_a_scale_of_the_activations_that_changes_the_weight(stfs, folder):
    vector = quantised.vector("nvfp4-modelopt")
    vector.model["layer.pre_quant_scale"] = Tensor.random("F32", [80])
    assert "layer.pre_quant_scale" in refusal(stfs, vector.write(folder))


def test_a_config_that_is_no_json(stfs, folder):
    quantised.vector("awq").write(folder)
    (folder / "config.json").write_text('{"quantization_config": {')
    assert "config.json" in refusal(stfs, folder)


@pytest.mark.parametrize("call", ["convert {} out", "ls {}", "diff {0} {0}", "{} mnt"])
def test_a_dense_model_has_no_use_for_the_option(stfs, source, call):
    (stfs.root / "mnt").mkdir()
    result = stfs.run(*call.format(source).split(), "-o", "dequantize", code=2)
    assert "is for quantised models" in result.stderr
    assert files.names(source.parent) == [source.name]


@pytest.mark.parametrize("option", ["I8", "F8_E4M3", "", "bf61", "F16,dequantize=F32"])
def test_a_dtype_that_is_not_dense(stfs, folder, option):
    quantised.vector("awq").write(folder)
    assert "-o dequantize" in stfs.run("ls", folder, "-o", f"dequantize={option}", code=2).stderr


def test_an_embedding_in_gptq(stfs, folder):
    vector = quantised.vector("gptq-v1-4")
    for name in list(vector.model.tensors):
        vector.model.rename(name, name.replace("layer", "embed_tokens"))
    assert "an embedding in GPTQ" in refusal(stfs, vector.write(folder))


@pytest.mark.parametrize("option", ["ro", "dequantize"])
def test_inplace_needs_a_source_that_is_written(stfs, folder, option):
    refusal = stfs.refusal(quantised.vector("fp8-block").write(folder), option, "inplace")
    assert (refusal.code, "cannot go with inplace" in refusal.message) == (2, True)
