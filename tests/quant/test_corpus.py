"""The configs of large public models, each with one weight of the layout that its model has."""

import json
import shutil

import pytest

from support import corpus, reference
from support.models import Model, Tensor

FP8 = {"weight": ("F8_E4M3", [200, 256])}
NVFP4 = {
    "weight": ("U8", [200, 128]),
    "weight_scale": ("F8_E4M3", [200, 16]),
    "weight_scale_2": ("F32", []),
    "input_scale": ("F32", []),
}
MODELS = {
    "Qwen3-32B-FP8": ("fp8-block", {**FP8, "weight_scale_inv": ("BF16", [2, 2])}),
    "DeepSeek-V4": ("mxfp4", {"weight": ("I8", [200, 128]), "scale": ("F8_E8M0", [200, 8])}),
    "compressed-tensors-fp8": ("fp8", {**FP8, "weight_scale": ("BF16", [200, 1])}),
    "Kimi-K2.5": (
        "packed-int",
        {"weight_packed": ("I32", [200, 32]), "weight_scale": ("BF16", [200, 8])},
    ),
    "NVFP4": ("nvfp4", NVFP4),
    "gpt-oss": ("mxfp4", {"up_blocks": ("U8", [1, 200, 8, 16]), "up_scales": ("U8", [1, 200, 8])}),
}


@pytest.mark.parametrize("config", corpus.files("configs", "*.json"))
def test_a_public_config_is_recognised(stfs, folder, tmp_path, config):
    ((scheme, layout),) = [entry for key, entry in MODELS.items() if key in config.name]
    model = Model({f"layer.{name}": Tensor.random(*entry) for name, entry in layout.items()})
    if scheme == "packed-int":
        shape = b"".join(size.to_bytes(4, "little") for size in (200, 256))
        model["layer.weight_shape"] = Tensor("I32", [2], shape)
    model.write(folder / "model.safetensors")
    stem = config.name.removesuffix("_hf_quant_config.json").removesuffix("_config.json")
    for path in config.parent.glob(f"{stem}*"):
        shutil.copy(
            path, folder / ("hf_quant_config.json" if "hf_quant" in path.name else "config.json")
        )

    found = json.loads(stfs.run("check", "--json", folder).stdout)["quantization"]
    assert (found["scheme"], found["dense_parameters"]) == (scheme, 200 * 256)
    stfs.run("convert", folder, "dense", "-o", "dequantize")
    (dense,) = reference.load(tmp_path / "dense/model.safetensors").tensors.values()
    assert (dense.dtype, len(dense.data)) == ("BF16", 2 * 200 * 256)
