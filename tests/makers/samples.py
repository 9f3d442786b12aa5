"""Weights that each maker's own package quantised, with what it makes of them again."""

import importlib
import importlib.util
import json
import sys
import types
from dataclasses import dataclass, field
from functools import partial
from types import SimpleNamespace

import numpy as np
import torch
from safetensors.torch import save_file

BF16, F16, F32 = torch.bfloat16, torch.float16, torch.float32


@dataclass
class Sample:
    stored: dict
    dense: torch.Tensor
    config: dict | None = None
    metadata: dict = field(default_factory=dict)
    name: str = "layer.weight"

    def write(self, path):
        tensors = {f"layer.{key}": value.contiguous().clone() for key, value in self.stored.items()}
        save_file(tensors, path, self.metadata or None)


def method(name, **settings):
    return {"quantization_config": {"quant_method": name, **settings}}


def weights(*shape, dtype=F32):
    """Rows of unlike sizes, so that a scale from the wrong place shows."""
    generator = torch.Generator().manual_seed(sum(shape))
    sizes = torch.rand(*shape[:-1], 1, generator=generator) + 0.02
    return (torch.randn(*shape, generator=generator) * sizes).to(dtype)


def rounded_up(size, unit):
    return -(-size // unit) * unit


def linear_with(weight):
    linear = torch.nn.Linear(weight.shape[1], weight.shape[0], bias=False)
    linear.weight.data = weight
    return linear


def bnb_4bit(rows, columns, kind, nested=False, storage=torch.uint8, dtype=F32):
    from bitsandbytes import functional

    if storage != torch.uint8:
        columns = rounded_up(columns, 4)
    packed, state = functional.quantize_4bit(
        weights(rows, columns, dtype=dtype),
        quant_type=kind,
        compress_statistics=nested,
        quant_storage=storage,
    )
    stored = {f"weight.{key}": value for key, value in state.as_dict(packed=True).items()}
    # One of its kernels has a negative zero for FP4, which its stored table and its others lack.
    return Sample({"weight": packed, **stored}, functional.dequantize_4bit(packed, state) + 0.0)


def bnb_int8(rows, columns):
    from bitsandbytes import functional

    codes, scales, _ = functional.int8_vectorwise_quant(weights(rows, columns, dtype=F16))
    stored = {"weight": codes, "SCB": scales, "weight_format": torch.tensor(0, dtype=torch.uint8)}
    return Sample(stored, functional.int8_vectorwise_dequant(codes, scales))


def observe(weight, arguments):
    """The scales and zeros of compressed-tensors for the range of each block."""
    from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

    rows, columns = weight.shape
    height, width = arguments.block_structure or (1, arguments.group_size or columns)
    height = rows if arguments.strategy == "tensor" else height
    padded = torch.nn.functional.pad(weight, (0, -columns % width, 0, -rows % height))
    blocks = padded.unflatten(1, (-1, width)).unflatten(0, (-1, height))
    low, high = blocks.amin((1, 3)), blocks.amax((1, 3))
    if arguments.strategy == "tensor":
        low, high = low[0], high[0]
    found = {}
    if arguments.strategy == "tensor_group":
        found["weight_global_scale"] = generate_gparam(weight.min(), weight.max())
    scale, zero = calculate_qparams(low, high, arguments, found.get("weight_global_scale"))
    return {"weight_scale": scale, "weight_zero_point": zero, **found}


def compressed(rows, columns, layout, preset=None, dtype=BF16, **settings):
    from compressed_tensors.compressors import BaseCompressor
    from compressed_tensors.quantization import (
        QuantizationArgs,
        QuantizationScheme,
        preset_name_to_scheme,
    )

    if preset:
        scheme = preset_name_to_scheme(preset, ["Linear"])
    else:
        scheme = QuantizationScheme(targets=["Linear"], weights=QuantizationArgs(**settings))
    weight = weights(rows, rounded_up(columns, scheme.weights.group_size or 1), dtype=dtype)
    compressor = BaseCompressor.get_value_from_registry(layout)
    stored = compressor.compress({"weight": weight, **observe(weight, scheme.weights)}, scheme)
    groups = {"group_0": scheme.model_dump(mode="json")}
    config = method("compressed-tensors", format=layout, config_groups=groups)
    return Sample(stored, compressor.decompress(stored, scheme)["weight"], config)


def transformers_fp8(rows, columns, scale_format, name="weight", experts=()):
    from transformers import FineGrainedFP8Config
    from transformers.integrations.finegrained_fp8 import Fp8Dequantize, Fp8Quantize

    settings = FineGrainedFP8Config(weight_block_size=(8, 32), scale_fmt=scale_format)
    quantizer = SimpleNamespace(quantization_config=settings)
    weight = weights(*experts, rounded_up(rows, 8), rounded_up(columns, 32))
    found = Fp8Quantize(quantizer)._quantize_one(f"layer.{name}", weight)
    stored = {key.removeprefix("layer."): value for key, value in found.items()}
    dense = Fp8Dequantize(quantizer)._dequantize_one(*stored.values(), BF16)
    config = method("fp8", weight_block_size=[8, 32], scale_fmt=scale_format)
    return Sample(stored, dense, config, name=f"layer.{name}")


def mxfp4_codes(rows, columns):
    """transformers quantises to MXFP4 only on a GPU, so compressed-tensors stands in for that."""
    stored = compressed(rows, columns, "mxfp4-pack-quantized", "MXFP4A16").stored
    return stored["weight_packed"], stored["weight_scale"]


def gpt_oss(rows, columns):
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    codes, scales = mxfp4_codes(2 * rows, columns)
    blocks, scales = codes.view(2, rows, -1, 16), scales.view(2, rows, -1)
    stored = {"down_proj_blocks": blocks, "down_proj_scales": scales}
    dense = convert_moe_packed_tensors(blocks, scales)
    return Sample(stored, dense, method("mxfp4"), name="layer.down_proj")


def deepseek_fp4(rows, columns):
    from transformers.integrations.finegrained_fp8 import Fp8Dequantize

    codes, scales = mxfp4_codes(rows, columns)
    stored = {"weight": codes.view(torch.int8), "scale": scales.view(torch.float8_e8m0fnu)}
    config = {"expert_dtype": "fp4", **method("fp8", weight_block_size=[128, 128])}
    return Sample(stored, Fp8Dequantize(None)._dequantize_one(*stored.values()), config)


def modelopt_nvfp4(rows, columns):
    from modelopt.torch.quantization.qtensor import NVFP4QTensor

    codes, scale, outer = NVFP4QTensor.quantize(weights(rows, rounded_up(columns, 16)), 16)
    dense = codes.dequantize(F32, scale=scale, double_scale=outer, block_sizes={-1: 16})
    stored = {"weight": codes._quantized_data, "weight_scale": scale, "weight_scale_2": outer}
    stored["input_scale"] = torch.tensor(1.0)
    # ModelOpt's table has no negative zero, which E2M1 and every other maker have.
    signs = torch.stack([stored["weight"] & 8, stored["weight"] & 128], -1).flatten(1)
    dense = torch.where((dense == 0) & (signs != 0), -0.0, dense)
    return Sample(stored, dense, method("modelopt", quant_algo="NVFP4"))


def modelopt_fp8(rows, columns):
    from modelopt.torch.quantization.qtensor import FP8QTensor

    codes, scale = FP8QTensor.quantize(weights(rows, columns))
    stored = {"weight": codes._quantized_data, "weight_scale": scale}
    return Sample(stored, codes.dequantize(F32, scale=scale), method("modelopt", quant_algo="FP8"))


def modelopt_awq(rows, columns):
    """The layer multiplies its input by the factors, so the identity gives the dense weight."""
    sample = modelopt_nvfp4(rows, columns)
    factors = sample.stored["pre_quant_scale"] = weights(1, sample.dense.shape[1])[0].abs()
    sample.dense = sample.dense * factors
    sample.config = method("modelopt", quant_algo="NVFP4_AWQ", pre_quant_scale=True)
    return sample


def mixed_precision(algorithm):
    return {
        "quant_algo": "MIXED_PRECISION",
        "quantized_layers": {"layer": {"quant_algo": algorithm}},
    }


def modelopt_under_fp8(rows, columns):
    sample = modelopt_nvfp4(rows, columns)
    sample.config = method("fp8", weight_block_size=[128, 128], **mixed_precision("NVFP4"))
    return sample


def modelopt_mxfp8(rows, columns):
    from modelopt.torch.quantization.qtensor import MXFP8QTensor

    codes, scale = MXFP8QTensor.quantize(weights(rows, rounded_up(columns, 32)))
    stored = {"weight": codes._quantized_data, "weight_scale": scale}
    config = method("modelopt", **mixed_precision("MXFP8"))
    return Sample(stored, codes.dequantize(F32, scale=scale), config)


def comfy_marker(layout):
    return torch.tensor(list(json.dumps({"format": layout}).encode()), dtype=torch.uint8)


def comfy_nvfp4(rows, columns):
    from comfy_kitchen.backends.eager import quantization

    weight = weights(rows, rounded_up(columns, 16))
    outer = weight.abs().max() / (448 * 6)
    codes, scales = quantization.quantize_nvfp4(weight, outer)
    stored = {"weight": codes, "weight_scale": scales, "weight_scale_2": outer}
    stored["comfy_quant"] = comfy_marker("nvfp4")
    return Sample(stored, quantization.dequantize_nvfp4(codes, outer, scales, F32))


def comfy_fp8(rows, columns, old, dtype=torch.float8_e4m3fn):
    from comfy_kitchen.backends.eager import quantization

    weight = weights(rows, columns)
    scale = weight.abs().max() / torch.finfo(dtype).max
    codes = quantization.quantize_per_tensor_fp8(weight, scale, dtype)
    dense = quantization.dequantize_per_tensor_fp8(codes, scale, F32)
    if old:
        marker = torch.zeros(2, dtype=dtype)
        return Sample({"weight": codes, "scale_weight": scale, "scaled_fp8": marker}, dense)
    layers = {"layers": {"layer": {"format": str(dtype).removeprefix("torch.")}}}
    metadata = {"_quantization_metadata": json.dumps(layers)}
    return Sample({"weight": codes, "weight_scale": scale}, dense, metadata=metadata)


def comfy_int8(rows, columns, per_channel):
    from comfy_kitchen.tensor import TensorWiseINT8Layout

    codes, found = TensorWiseINT8Layout.quantize(weights(rows, columns), per_channel=per_channel)
    stored = {"weight": codes, "weight_scale": found.scale}
    stored["comfy_quant"] = comfy_marker("int8_tensorwise")
    return Sample(stored, TensorWiseINT8Layout.dequantize(codes, found))


def ranges_of_groups(weight, groups, bits):
    """Scales and zeros as [outputs, groups], rounding to the nearest without any calibration."""
    parts = [weight[:, groups == group] for group in range(int(groups.max()) + 1)]
    low = torch.stack([part.amin(1) for part in parts], 1).clamp(max=0)
    high = torch.stack([part.amax(1) for part in parts], 1).clamp(min=0)
    scales = ((high - low) / (2**bits - 1)).half().float()
    return scales, (-low / scales).round().clamp(0, 2**bits - 1)


def gptq(rows, columns, bits, layout, act_order=False, group_size=32):
    from gptqmodel.nn_modules.qlinear.torch import TorchLinear
    from gptqmodel.quantization import QuantizeConfig
    from gptqmodel.utils import model

    rows, columns = rounded_up(rows, 32), rounded_up(columns, 32)
    weight = weights(rows, columns)
    weight[::5] = weight[::5].abs()  # A zero of 0 borrows from its neighbour in the first version.
    groups = torch.arange(columns, dtype=torch.int32) // (group_size % (columns + 1))
    if act_order:
        groups = groups[torch.randperm(columns, generator=torch.Generator().manual_seed(1))]
    settings = {"bits": bits, "group_size": group_size, "sym": False, "desc_act": act_order}
    module = TorchLinear(**settings, in_features=columns, out_features=rows, bias=False)
    module.pack_original(linear_with(weight), *ranges_of_groups(weight, groups, bits), groups)
    if layout == "gptq":
        model.convert_gptq_v2_to_v1_format_module(module, QuantizeConfig(**settings))
    stored = {key: getattr(module, key).clone() for key in ("qweight", "qzeros", "scales", "g_idx")}
    if layout == "gptq":
        model.convert_gptq_v1_to_v2_format_module(module, bits, torch.int32)
    with torch.compiler.set_stance("force_eager"):
        dense = module.dequantize_weight().T
    return Sample(stored, dense, method("gptq", checkpoint_format=layout, **settings))


def gptqmodel_fp8(rows, columns, kind, block=None):
    from gptqmodel.nn_modules.qlinear.fp8 import TorchFP8Linear
    from gptqmodel.quantization.config import FP8Config

    rows, columns = rounded_up(rows, 8), rounded_up(columns, 32)
    settings = {"weight_scale_method": kind, "weight_block_size": block}
    module = TorchFP8Linear(8, -1, True, False, columns, rows, **settings)
    module.pack_original(linear_with(weights(rows, columns)), None, None)
    stored = {"weight": module.weight, "weight_scale_inv": module.weight_scale_inv}
    config = FP8Config(**settings, offload_to_disk=False).to_dict()
    del config["meta"]
    # This is what it computes on a GPU. Its kernel for the CPU multiplies by rounded inverses.
    scales = module._expanded_scale_inv(target_device=module.weight.device, target_dtype=F32)
    dense = module.weight.float() / scales
    torch.testing.assert_close(dense, module.dequantize_weight().T)
    return Sample(stored, dense, {"quantization_config": config})


def import_awq(name):
    """Its packages import models that today's transformers no longer has, so they are skipped."""
    if "awq" not in sys.modules:
        (root,) = importlib.util.find_spec("awq").submodule_search_locations
        for package in ("awq", "awq.utils", "awq.modules", "awq.modules.linear"):
            sys.modules[package] = types.ModuleType(package)
            sys.modules[package].__path__ = [root + package[3:].replace(".", "/")]
    return importlib.import_module(name)


def awq(rows, columns):
    gemm = import_awq("awq.modules.linear.gemm")
    weight = weights(rounded_up(rows, 32), rounded_up(columns, 32))
    scales, zeros = ranges_of_groups(weight, torch.arange(weight.shape[1]) // 32, 4)
    module = gemm.WQLinear_GEMM.from_linear(linear_with(weight), 4, 32, False, scales.T, zeros.T)
    stored = {key: getattr(module, key) for key in ("qweight", "qzeros", "scales")}
    config = method("awq", bits=4, group_size=32, version="gemm", zero_point=True)
    return Sample(stored, gemm.dequantize_gemm(*stored.values(), 4, 32).T, config)


def import_auto_round(name):
    """Its packages import all that tuning needs, so they are skipped."""
    if "auto_round" not in sys.modules:
        (root,) = importlib.util.find_spec("auto_round").submodule_search_locations
        for package, path in {"auto_round": root, "auto_round.utils": f"{root}/utils"}.items():
            sys.modules[package] = types.ModuleType(package)
            sys.modules[package].__path__ = [path]
        sys.modules["auto_round.utils"].get_packing_device = torch.device
    return importlib.import_module(f"auto_round_extension.torch.{name}")


def auto_round(rows, columns, bits, packing, usual=None):
    """With `usual` settings, the layer has its own in `extra_config`."""
    kind = import_auto_round(
        "qlinear_torch_zp" if "gptq" in packing else "qlinear_torch"
    ).QuantLinear
    rows, columns = rounded_up(rows, 32), rounded_up(columns, 32)
    weight = weights(rows, columns)
    scales, zeros = ranges_of_groups(weight, torch.arange(columns) // 32, bits)
    module = kind(bits, 32, columns, rows, False, weight_dtype=F32)
    module.device = "cpu"
    module.pack(linear_with(weight), scales, zeros.clamp(min=1), device="cpu")
    stored = {key: getattr(module, key) for key in ("qweight", "qzeros", "scales")}
    own = {"bits": bits, "group_size": 32}
    settings = usual | {"extra_config": {".*layer": own}} if usual else own
    config = method("auto-round", packing_format=packing, data_type="int", sym=False, **settings)
    return Sample(stored, module(torch.eye(columns)).T.half(), config)


def auto_round_awq(rows, columns):
    sample = awq(rows, columns)
    settings = {"bits": 4, "group_size": 32, "sym": False, "data_type": "int"}
    sample.config = method("auto-round", packing_format="auto_round:auto_awq", **settings)
    return sample


def mlx(rows, columns, bits, dtype, group_size=32, experts=(), mode=None):
    import mlx.core as mx

    def to_torch(array):
        if array.dtype in (mx.uint32, mx.uint8):
            return torch.from_numpy(np.array(array))
        return torch.from_numpy(np.array(array.astype(mx.float32))).to(getattr(torch, dtype))

    weight = mx.array(weights(*experts, rows, rounded_up(columns, max(group_size, 32))).numpy())
    settings = {"group_size": group_size, "bits": bits} | ({"mode": mode} if mode else {})
    parts = mx.quantize(weight.astype(getattr(mx, dtype)), **settings)
    stored = dict(zip(("weight", "scales", "biases"), map(to_torch, parts), strict=not mode))
    return Sample(stored, to_torch(mx.dequantize(*parts, **settings)), {"quantization": settings})


fp8 = partial(compressed, layout="float-quantized", type="float", num_bits=8)
packed = partial(compressed, layout="pack-quantized", strategy="group", group_size=32)

# Each takes rows and columns, and rounds them up only as far as its maker demands.
MAKERS = {
    "fp8-tensor": partial(fp8, strategy="tensor"),
    "fp8-channel": partial(fp8, strategy="channel"),
    "fp8-block-ragged": partial(fp8, strategy="block", block_structure=[8, 32], dtype=F32),
    "fp8-block": partial(transformers_fp8, scale_format="float"),
    "fp8-block-e8m0": partial(transformers_fp8, scale_format="ue8m0"),
    "fp8-experts": partial(transformers_fp8, scale_format="float", name="up_proj", experts=[2]),
    "fp8-modelopt": modelopt_fp8,
    "fp8-inverse": partial(gptqmodel_fp8, kind="row"),
    "fp8-inverse-block": partial(gptqmodel_fp8, kind="block", block=[8, 32]),
    "fp8-comfy-old": partial(comfy_fp8, old=True),
    "fp8-comfy-e5m2": partial(comfy_fp8, old=False, dtype=torch.float8_e5m2),
    "mxfp8": partial(compressed, layout="mxfp8-quantized", preset="MXFP8A16"),
    "mxfp4-gpt-oss": gpt_oss,
    "mxfp4-deepseek": deepseek_fp4,
    "mxfp4-compressed": partial(compressed, layout="mxfp4-pack-quantized", preset="MXFP4A16"),
    "nvfp4-modelopt": modelopt_nvfp4,
    "nvfp4-compressed": partial(compressed, layout="nvfp4-pack-quantized", preset="NVFP4A16"),
    "nvfp4-comfy": comfy_nvfp4,
    "gptq-v1-2": partial(gptq, bits=2, layout="gptq"),
    "gptq-v1-3": partial(gptq, bits=3, layout="gptq", group_size=64),
    "gptq-v1-4": partial(gptq, bits=4, layout="gptq"),
    "gptq-v1-8": partial(gptq, bits=8, layout="gptq", group_size=-1),
    "gptq-v2-4": partial(gptq, bits=4, layout="gptq_v2", group_size=64),
    "gptq-v1-4-act-order": partial(gptq, bits=4, layout="gptq", act_order=True),
    "gptq-v2-3-act-order": partial(gptq, bits=3, layout="gptq_v2", act_order=True),
    "awq": awq,
    "int8": partial(compressed, layout="int-quantized", num_bits=8, strategy="channel"),
    "int8-zeros": partial(
        compressed, layout="int-quantized", num_bits=8, strategy="channel", symmetric=False
    ),
    "packed-4": partial(packed, num_bits=4),
    "packed-4-zeros": partial(packed, num_bits=4, symmetric=False, dtype=F16),
    "packed-3-zeros": partial(packed, num_bits=3, symmetric=False, group_size=20),
    "packed-4-channel": partial(packed, num_bits=4, strategy="channel", group_size=None),
    "packed-8-tensor-zeros": partial(
        packed, num_bits=8, strategy="tensor", group_size=None, symmetric=False
    ),
    "bnb-nf4": partial(bnb_4bit, kind="nf4"),
    "bnb-fp4": partial(bnb_4bit, kind="fp4"),
    "bnb-nf4-nested": partial(bnb_4bit, kind="nf4", nested=True),
    "bnb-nf4-as-bf16": partial(bnb_4bit, kind="nf4", storage=BF16),
    "bnb-int8": bnb_int8,
    "mlx-2": partial(mlx, bits=2, dtype="float16"),
    "mlx-3": partial(mlx, bits=3, dtype="bfloat16"),
    "mlx-4": partial(mlx, bits=4, dtype="bfloat16", group_size=64, experts=[2]),
    "mlx-5": partial(mlx, bits=5, dtype="float32"),
    "mlx-6": partial(mlx, bits=6, dtype="float16"),
    "mlx-8": partial(mlx, bits=8, dtype="float16", group_size=128),
    "mlx-mxfp4": partial(mlx, bits=4, dtype="bfloat16", mode="mxfp4", experts=[2]),
    "mlx-mxfp8": partial(mlx, bits=8, dtype="bfloat16", mode="mxfp8"),
    "mlx-nvfp4": partial(mlx, bits=4, dtype="bfloat16", mode="nvfp4", group_size=16),
    "auto-round": partial(auto_round, bits=4, packing="auto_round"),
    "auto-round-gptq": partial(auto_round, bits=2, packing="auto_round:auto_gptq"),
    "auto-round-extra": partial(
        auto_round, bits=8, packing="auto_round:auto_gptq", usual={"bits": 4, "group_size": 128}
    ),
    "auto-round-awq": auto_round_awq,
    "int8-comfy": partial(comfy_int8, per_channel=False),
    "int8-comfy-rows": partial(comfy_int8, per_channel=True),
    "nvfp4-awq": modelopt_awq,
    "nvfp4-under-fp8": modelopt_under_fp8,
    "mxfp8-modelopt": modelopt_mxfp8,
}
