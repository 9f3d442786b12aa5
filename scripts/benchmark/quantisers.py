"""How the makers' packages quantise one weight. tests/makers judges the bytes of stfs by these."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import torch  # type: ignore[import-not-found, unused-ignore]

# The tensors of one module, by what follows its name.
Group = dict[str, Any]


def compressed(preset: str, layout: str, weight: Any, group: int = 0, peak: Any = None) -> Group:
    """As llmcompressor's `model_free_ptq` drives it. `peak` is that of the joined weights."""
    quantization = import_module("compressed_tensors.quantization")
    utils = import_module("compressed_tensors.quantization.utils")
    compressors = import_module("compressed_tensors.compressors")
    scheme = quantization.preset_name_to_scheme(preset, ["Linear"])
    scheme.weights.group_size = group or scheme.weights.group_size
    groups = weight.unflatten(1, (-1, scheme.weights.group_size or weight.shape[1]))
    low, high = groups.amin(2), groups.amax(2)
    found = {"weight": weight}
    if scheme.weights.strategy == "tensor_group":
        peak = torch.maximum(-low.min(), high.max()) if peak is None else peak
        found["weight_global_scale"] = utils.generate_gparam(-peak, peak)
    scale, _ = utils.calculate_qparams(low, high, scheme.weights, found.get("weight_global_scale"))
    found["weight_scale"] = scale.to(weight.dtype)
    return dict(compressors.BaseCompressor.get_value_from_registry(layout).compress(found, scheme))


def fp8_blocks(weight: Any, group: int = 128) -> Group:
    settings = import_module("transformers").FineGrainedFP8Config(weight_block_size=(group, group))
    maker = import_module("transformers.integrations.finegrained_fp8").Fp8Quantize
    found = maker(SimpleNamespace(quantization_config=settings))._quantize_one("a.weight", weight)
    return {key.removeprefix("a."): value for key, value in found.items()}


def nf4(weight: Any, group: int = 64) -> Group:
    functional = import_module("bitsandbytes.functional")
    codes, state = functional.quantize_4bit(weight, blocksize=group, quant_type="nf4")
    return {"weight": codes} | {f"weight.{k}": v for k, v in state.as_dict(packed=True).items()}


def mlx(bits: int, weight: Any, group: int = 64) -> Group:
    mx, numpy = import_module("mlx.core"), import_module("numpy")
    dense = mx.array(weight.view(torch.uint8).numpy())
    parts = mx.quantize(dense.view(getattr(mx, str(weight.dtype).split(".")[1])), group, bits)
    codes, scales, biases = (torch.from_numpy(numpy.array(part.view(mx.uint8))) for part in parts)
    floats = {"scales": scales.view(weight.dtype), "biases": biases.view(weight.dtype)}
    return {"weight": codes.view(torch.uint32)} | floats


def comfy(name: str, weight: Any) -> Group:
    layout = getattr(import_module("comfy_kitchen.tensor"), name)
    found = layout.state_dict_tensors(*layout.quantize(weight))
    return {f"weight{ending}": value for ending, value in found.items()}


# For each scheme, its maker and a function of the weight and perhaps the size of a group.
QUANTISERS: dict[str, tuple[str, Callable[..., Group]]] = {
    "fp8": ("compressed-tensors", partial(compressed, "FP8_DYNAMIC", "float-quantized")),
    "int8": ("compressed-tensors", partial(compressed, "W8A16", "pack-quantized")),
    "int4": ("compressed-tensors", partial(compressed, "W4A16", "pack-quantized")),
    "nvfp4": ("compressed-tensors", partial(compressed, "NVFP4A16", "nvfp4-pack-quantized")),
    "mxfp4": ("compressed-tensors", partial(compressed, "MXFP4A16", "mxfp4-pack-quantized")),
    "fp8-block": ("transformers", fp8_blocks),
    "nf4": ("bitsandbytes", nf4),
    "mlx-4": ("MLX", partial(mlx, 4)),
    "mlx-8": ("MLX", partial(mlx, 8)),
    "comfy-fp8": ("comfy-kitchen", partial(comfy, "TensorCoreFP8Layout")),
    "comfy-nvfp4": ("comfy-kitchen", partial(comfy, "TensorCoreNVFP4Layout")),
}
