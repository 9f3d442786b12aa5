"""`stfs dequantize` as a step, and the way from a quantised model to a quantised model."""

import json

import numpy as np
import pytest

from support import files, merging, quantised, quantising, reference
from support.merging import held_by, wide
from support.models import Tensor
from support.quantising import LINEAR, QUERY


@pytest.mark.parametrize(
    "scheme",
    ["gptq-v1-4-act-order", "bnb-nf4-nested", "fp8-comfy-e5m2", "fp8-comfy-old", "nvfp4-awq"],
)
def test_it_gives_what_the_option_gives(stfs, folder, scheme):
    vector = quantised.vector(scheme)
    vector.write(folder)
    if scheme.startswith("gptq"):
        merging.write_json(folder / "quantize_config.json", vector.settings)
    stfs.run("dequantize", folder, "--dtype", vector.dtype)
    stfs.run("commit", folder)
    dense = reference.load(folder / "model.safetensors")
    assert (list(dense.tensors), dense.metadata) == ([vector.name], {})
    vector.check(dense[vector.name])
    assert set(files.names(folder)) <= {"config.json", "model.safetensors"}
    assert not vector.config or json.loads((folder / "config.json").read_text()) == {}
    assert "no quantised weight" in stfs.run("dequantize", folder, code=2).stderr


@pytest.mark.parametrize(
    ("scheme", "key"), [("int4", "ignore"), ("fp8-block", "ignored_layers"), ("mlx-4", None)]
)
def test_the_config_lists_a_part_that_is_made_dense(stfs, folder, scheme, key):
    stfs.run("quantize", quantising.save(folder), scheme, "--commit")
    found = json.loads(stfs.run("dequantize", "--json", "--commit", folder, LINEAR[2]).stdout)
    assert found["dequantized"] == [LINEAR[2]]
    assert reference.load(folder / "model.safetensors")[LINEAR[2]].dtype == "BF16"
    settings = json.loads((folder / "config.json").read_text())["quantization_config"]
    assert LINEAR[2].removesuffix(".weight") in (settings[key] if key else settings)


def test_a_part_is_refused_where_the_config_could_not_say_so(stfs, folder):
    vector = quantised.vector("awq")
    vector.model.tensors |= {f"other.{name}": value for name, value in vector.model.tensors.items()}
    assert "all of it" in stfs.run("dequantize", vector.write(folder), "other.*", code=2).stderr


def test_an_overflow_holds_the_commit(stfs, folder):
    vector = quantised.vector("fp8-modelopt")
    vector.model["layer.weight_scale"] = Tensor("F32", [], np.float32(1e6).tobytes())
    stfs.run("dequantize", vector.write(folder), "--dtype", "F16", "--commit", code=5)
    assert held_by(stfs, folder) == {"values"}


@pytest.mark.parametrize(
    ("size", "script", "is_kept"),
    [
        (2e-3, "stfs dequantize $1; stfs merge $1 --lora $2; stfs quantize $1 fp8", True),
        (3e-5, "stfs dequantize $1; stfs merge $1 --lora $2; stfs quantize $1 fp8", False),
        (
            3e-5,
            "stfs dequantize $1 --dtype f32; stfs merge $1 --lora $2; stfs cast $1 bf16;"
            " stfs quantize $1 fp8",
            False,
        ),
    ],
)
def test_an_adapter_is_kept_or_the_commit_is_held(stfs, folder, tmp_path, size, script, is_kept):
    stfs.run("quantize", quantising.save(folder), "fp8", "--commit")
    stfs.run("convert", folder, "before.safetensors", "-o", "dequantize=F32")
    module = QUERY.removesuffix(".weight")
    down, up = merging.factors(module, 128, 128)
    adapter = merging.save_peft(
        tmp_path / "adapter", merging.pair(module, down * np.float32(size), up)
    )
    stfs.sh(script, folder, adapter)
    result = stfs.run("commit", folder, code=0 if is_kept else 5)
    assert is_kept or "quantising to fp8 leaves only" in result.stderr
    stfs.run("commit", folder, "-o", "accept=values")
    stfs.run("convert", folder, "after.safetensors", "-o", "dequantize=F32")
    before, after = (
        merging.load(tmp_path / f"{n}.safetensors")[QUERY] for n in ("before", "after")
    )
    meant = size * wide(up) @ wide(down)
    assert (np.vdot(after - before, meant) / np.vdot(meant, meant) > 0.5) == is_kept


def test_a_model_that_is_opened_dense_can_be_quantised_again(stfs, folder, tmp_path):
    stfs.run("quantize", quantising.save(folder), "int8", "--commit")
    stfs.run(
        "quantize",
        folder,
        "fp8-block",
        "--group",
        "64",
        "-o",
        "dequantize,output=again",
        "--commit",
    )
    found = json.loads(stfs.run("check", "--json", tmp_path / "again").stdout)["quantization"]
    assert (found["scheme"], found["weights"]) == ("fp8-block", len(LINEAR))
