"""A dequantised source in the commands, in a mount, and under staged edits."""

import json
import math
import shutil

import ml_dtypes
import numpy as np
import pytest

from support import files, quantised, reference, shards
from support.models import Model, Tensor


@pytest.fixture
def vector():
    vector = quantised.vector("gptq-v1-4")
    vector.model["norm"] = Tensor.random("F32", [5])
    return vector


def convert(stfs, source, option="dequantize"):
    output = stfs.root / "dense.safetensors"
    output.unlink(missing_ok=True)
    stfs.run("convert", source, output, "-o", option)
    return reference.load(output)


@pytest.mark.parametrize(
    ("config", "option", "dtype"),
    [
        ({}, "dequantize", "BF16"),
        ({"torch_dtype": "float16"}, "dequantize", "F16"),
        ({"text_config": {"dtype": "float32"}}, "dequantize", "F32"),
        ({"dtype": "float8_e4m3fn"}, "dequantize", "BF16"),
        ({"dtype": "float16"}, "dequantize=torch.float64", "F64"),
    ],
)
def test_the_dtype(stfs, folder, vector, config, option, dtype):
    vector.config |= config
    dense = convert(stfs, vector.write(folder), option)
    assert (dense["layer.weight"].dtype, dense["norm"].dtype) == (dtype, "F32")
    kinds = {"BF16": ml_dtypes.bfloat16, "F16": np.float16, "F32": np.float32, "F64": np.float64}
    exact = np.frombuffer(convert(stfs, folder, "dequantize=F32")["layer.weight"].data, np.float32)
    assert dense["layer.weight"].data == exact.astype(kinds[dtype]).tobytes()


@pytest.mark.parametrize("place", ["text_config", "quantize_config.json", "typed"])
def test_where_the_settings_are(stfs, folder, vector, place):
    vector.write(folder)
    config = folder / "config.json"
    if place == "text_config":
        config.write_text(json.dumps({"text_config": vector.config}))
    elif place == "typed":
        text = json.dumps({"limit": [-math.inf, math.nan, "NaN"], **vector.config}, indent="\t")
        config.write_text("\ufeff" + text.replace('"gptq"', '"GPTQ"'), newline="\r\n")
    else:
        del vector.settings["quant_method"]
        (folder / place).write_text(json.dumps(vector.settings))
        config.write_text("{}")
    vector.check(convert(stfs, folder, vector.option)["layer.weight"])


def test_overrides_for_one_module(stfs, folder):
    mlx, gptq = quantised.vector("mlx-3"), quantised.vector("gptq-v1-3")
    mlx.config["quantization"] = {"bits": 4, "group_size": 64, "layer": mlx.settings, "x": False}
    gptq.settings.update(bits=8, group_size=16, dynamic={"+:layer": {"bits": 3, "group_size": 64}})
    for vector in (mlx, gptq):
        vector.check(convert(stfs, vector.write(folder), vector.option)["layer.weight"])


def test_indices_of_compressed_tensors(stfs, folder):
    """Its package no longer reads them. Reversed groups with reversed scales change nothing."""
    vector = quantised.vector("packed-4")
    scales = vector.model["layer.weight_scale"]
    mirrored = np.frombuffer(scales.data, np.uint16).reshape(scales.shape)[:, ::-1]
    vector.model["layer.weight_scale"] = Tensor("BF16", scales.shape, mirrored.tobytes())
    indices = np.arange(96, dtype=np.int32)[::-1] // 32
    vector.model["layer.weight_g_idx"] = Tensor("I32", [96], indices.tobytes())
    vector.check(convert(stfs, vector.write(folder), vector.option)["layer.weight"])


def test_the_scales_of_activations_go_with_their_weight(stfs, folder):
    vector = quantised.vector("fp8-block")
    for name in ("layer.input_scale", "layer.activation_scale", "layer.k_scale"):
        vector.model[name] = Tensor.random("F32", [])
    assert set(convert(stfs, vector.write(folder)).tensors) == {"layer.weight", "layer.k_scale"}


@pytest.mark.parametrize("scheme", ["bnb-nf4-nested", "bnb-int8", "gptq-v1-4"])
def test_conv1d_weights_are_turned_back(stfs, folder, scheme):
    vector = quantised.vector(scheme)
    for name in list(vector.model.tensors):
        vector.model[name.replace("layer", "mlp.c_fc")] = vector.model[name]
    vector.config = {**(vector.config or {}), "model_type": "gpt2"}
    dense = convert(stfs, vector.write(folder), "dequantize=F32")
    linear = np.frombuffer(dense["layer.weight"].data, np.float32).reshape(vector.shape)
    assert dense["mlp.c_fc.weight"] == Tensor("F32", vector.shape[::-1], linear.T.tobytes())


def test_mixed_schemes_whose_groups_span_shards(stfs, folder, tmp_path):
    vectors = [quantised.vector(name) for name in ("packed-4", "nvfp4-compressed", "fp8-channel")]
    groups = {v.scheme: v.settings["config_groups"]["group_0"] for v in vectors}
    vectors[0].settings.update(format="mixed-precision", config_groups=groups)
    vectors[0].write_config(folder)
    parts = {shards.name(number): Model({}) for number in (1, 2, 3)}
    for number, vector in enumerate(vectors):
        for name, tensor in vector.model.tensors.items():
            shard = 2 if "scale" in name else 1 + 2 * (number % 2)
            parts[shards.name(shard)][f"{vector.scheme}.{name}"] = tensor
    shards.write(folder, parts)
    stfs.run("convert", folder, "dense", "-o", "dequantize")
    dense = shards.load(tmp_path / "dense")
    assert len(dense.tensors) == len(vectors)
    for vector in vectors:
        vector.check(dense[f"{vector.scheme}.layer.weight"])
    index = shards.read_index(tmp_path / "dense")
    assert index["metadata"]["total_size"] == sum(len(t.data) for t in dense.tensors.values())
    stfs.run("check", "dense")
    assert "packed-int, fp8, nvfp4" in stfs.run("ls", folder).stdout


def test_a_dense_tensor_of_the_size_of_its_group(stfs, folder):
    codes = np.array([1, 2, -3, 0.5], ml_dtypes.float8_e4m3fn)
    stored = {"weight": Tensor("F8_E4M3", [1, 4], codes.tobytes())}
    stored["weight_scale"] = Tensor("F32", [], np.float32(2).tobytes())
    dense = convert(stfs, Model(stored).write(folder / "model.safetensors"))
    values = np.array([2, 4, -6, 1], ml_dtypes.bfloat16)
    assert dense.tensors == {"weight": Tensor("BF16", [1, 4], values.tobytes())}


@pytest.mark.parametrize("command", ["ls", "check"])
def test_the_scheme_and_the_dense_parameters(stfs, folder, vector, command):
    vector.write(folder)
    parameters = math.prod(vector.shape) + 5
    assert json.loads(stfs.run(command, "--json", folder).stdout)["quantization"] == {
        "scheme": "gptq",
        "weights": 1,
        "dense_parameters": parameters,
        "refusal": None,
    }
    line = f"gptq, 1 weight; -o dequantize shows the dense model of {parameters} parameters"
    assert line in stfs.run(command, folder).stdout
    dense = json.loads(stfs.run(command, "--json", folder, "-o", "dequantize").stdout)
    assert "quantization" not in dense
    assert dense.get("total", dense)["parameters"] == parameters


def test_diff_gives_the_true_error(stfs, folder, tmp_path, vector):
    original = convert(stfs, vector.write(folder), "dequantize=F32")
    values = np.frombuffer(original["layer.weight"].data, np.float32)
    original.patch("layer.weight", 0, (values[:1] + 0.25).tobytes())
    path = original.write(tmp_path / "original.safetensors")
    assert "-o dequantize" in stfs.run("diff", path, folder, code=1).stderr
    for side in (folder, stfs.mount(folder, "ro")):
        result = stfs.run("diff", "--json", path, side, "-o", "dequantize=F32", code=1)
        (changed,) = json.loads(result.stdout)["changed"]
        assert (changed["max_abs"], result.stderr) == (pytest.approx(0.25), "")


def test_cast_points_to_the_option(stfs, folder):
    quantised.vector("fp8-block").write(folder)
    assert "-o dequantize" in stfs.run("cast", "-n", folder, "bf16").stderr


@pytest.mark.parametrize("target_is_quantised", [False, True])
def test_a_merge_with_its_own_dense_model_changes_nothing(
    stfs, folder, tmp_path, vector, target_is_quantised
):
    del vector.model["norm"]
    dense = convert(stfs, vector.write(folder), vector.option)
    models = [tmp_path / "dense.safetensors", folder]
    target, other = models[::-1] if target_is_quantised else models
    assert "-o dequantize" in stfs.run("merge", target, other, code=2).stderr
    output = "output=merged.safetensors"
    stfs.run("merge", target, other, "-o", f"{vector.option},{output}")
    stfs.run("commit", target, "-o", f"{vector.option},{output}" if target_is_quantised else output)
    assert reference.load(tmp_path / "merged.safetensors") == dense


@pytest.mark.parametrize("scheme", quantised.schemes())
def test_a_merge_keeps_a_quantised_input_without_a_copy(stfs, folder, tmp_path, scheme):
    vector = quantised.vector(scheme)
    dense = convert(stfs, vector.write(folder), vector.option)
    blank = Model(
        {n: Tensor(t.dtype, t.shape, bytes(len(t.data))) for n, t in dense.tensors.items()}
    )
    target = blank.write(tmp_path / "target.safetensors")
    stfs.run("merge", target, folder, "--weight=1", "-o", vector.option)
    assert not list(tmp_path.rglob("data-*"))
    assert list(tmp_path.rglob("borrowed-*"))
    shutil.rmtree(folder)
    stfs.run("commit", target)
    merged, expected = reference.load(target)[vector.name], dense[vector.name]
    assert np.array_equal(quantised.array(merged), quantised.array(expected))


def test_convert_can_cast_as_well(stfs, folder, tmp_path, vector):
    vector.config["dtype"] = "bfloat16"
    stfs.run(
        "convert", vector.write(folder), "dense", "--dtype=f16", "-odequantize=F32,accept=values"
    )
    vector.check(reference.load(tmp_path / "dense/model.safetensors")["layer.weight"])
    assert json.loads((tmp_path / "dense/config.json").read_text()) == {"dtype": "float16"}


def test_unpack(stfs, folder, tmp_path, vector):
    stfs.run("unpack", vector.write(folder), "plain", "-o", vector.option)
    data = (tmp_path / "plain" / "layer.weight.bin").read_bytes()
    vector.check(Tensor(vector.dtype, vector.shape, data))


def test_the_source_is_never_written(stfs, folder, vector):
    before = (vector.write(folder) / "model.safetensors").read_bytes()
    mnt = stfs.mount(folder, "dequantize,rw")
    assert "mounting read-only" in mnt.log
    with pytest.raises(OSError, match="Read-only"):
        (mnt / "norm.bin").unlink()
    mnt.umount()
    stfs.run("cast", folder, "f16", "-o", "dequantize", code=(2, 4, 5))
    assert files.names(folder) == ["config.json", "model.safetensors"]
    assert (folder / "model.safetensors").read_bytes() == before


@pytest.mark.parametrize("output", ["mine", "mine.safetensors"])
def test_edits_go_to_an_output(stfs, folder, tmp_path, vector, output):
    options = f"{vector.option},output={tmp_path / output}"
    mnt = stfs.mount(vector.write(folder), options)
    mnt.sh("mv layer.weight.bin w.bin; mv layer.weight.json w.json")
    vector.check(reference.load(mnt / ".as/model" / files.names(mnt / ".as/model")[-1])["w"])
    mnt.commit("-o", "dequantize=half")
    mnt.sh("rm norm.*")
    mnt.crash()
    stfs.mount(folder, options).umount()
    saved = reference.load(tmp_path / ("mine/model.safetensors" if output == "mine" else output))
    assert list(saved.tensors) == ["w"]
    vector.check(saved["w"])


def test_edits_resume_only_on_the_same_dense_model(stfs, folder, tmp_path, vector):
    output = f"output={tmp_path}/mine.safetensors"
    mnt = stfs.mount(vector.write(folder), "dequantize=F16", output)
    mnt.sh("rm norm.*")
    mnt.crash()
    for other in ("rw", "dequantize", "dequantize=F32"):
        assert "-o dequantize, or its dtype" in str(stfs.refusal(folder, other, output))
        stfs.run("commit", "--force", folder, "-o", f"{other},{output}", code=5)
    vector.settings["checkpoint_format"] = "gptq_v2"
    vector.write_config(folder)
    stfs.run("commit", folder, "-o", f"dequantize=F16,{output}", code=5)
    vector.settings["checkpoint_format"] = "gptq"
    vector.write_config(folder)
    stfs.run("commit", folder, "-o", f"dequantize=F16,{output}")
    saved = reference.load(tmp_path / "mine.safetensors")
    assert list(saved.tensors) == ["layer.weight"]
    vector.check(saved["layer.weight"])


def test_edits_of_the_stored_tensors_do_not_resume_on_the_dense_ones(stfs, folder, vector):
    stfs.run("cast", vector.write(folder), "f16", "norm")
    stfs.run("commit", folder, "-o", "dequantize", code=5)
    stfs.run("commit", folder, "-o", "dequantize,output=mine", code=5)
    assert reference.load(folder / "model.safetensors") == vector.model


def test_a_changed_file_is_never_decoded(stfs, folder, vector):
    path = stfs.mount(vector.write(folder), "dequantize,direct_io") / "layer.weight.bin"
    path.read_bytes()
    with open(folder / "model.safetensors", "ab") as file:
        file.write(b"x")
    with pytest.raises(OSError, match="Input/output"):
        path.read_bytes()
