"""Quantised models of random codes, and how their makers' packages make them dense again.

Run the latter through `in_child`. Their imports are not timed.
"""

import importlib
import json
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch  # type: ignore[import-not-found, unused-ignore]
from safetensors.torch import load_file, save_file

from .inputs import COLUMNS, MODEL
from .process import Sample, Stopwatch

GROUP = 128
# The tensors of one module, by what follows its name.
Group = dict[str, Any]
Decoder = Callable[[Group], Any]

INT4 = {"num_bits": 4, "type": "int", "strategy": "group", "group_size": GROUP}
INT4_SCHEME = {"targets": ["Linear"], "weights": INT4}


def import_maker(name: str) -> Any:
    os.environ["HF_HUB_OFFLINE"] = "1"  # Some ask the Hub for kernels as they are imported.
    sys.path.append(os.environ["MAKERS"])
    return importlib.import_module(name)


def words(*shape: int) -> Any:
    return torch.randint(-(2**31), 2**31, shape, dtype=torch.int32)


def scales(*shape: int) -> Any:
    return torch.rand(shape) / 100


def fp8_group(rows: int) -> Group:
    # Without one bit of the exponent, no code is NaN.
    codes = (words(rows, COLUMNS // 4) & ~0x20202020).view(torch.float8_e4m3fn)
    return {"weight": codes, "weight_scale_inv": scales(rows // GROUP, COLUMNS // GROUP)}


def fp8_decoder() -> Decoder:
    maker = importlib.import_module("transformers.integrations.finegrained_fp8").Fp8Dequantize(None)
    return lambda group: maker._dequantize_one(
        group["weight"], group["weight_scale_inv"], torch.bfloat16
    )


def nf4_group(rows: int) -> Group:
    functional = import_maker("bitsandbytes.functional")
    state = functional.QuantState(
        absmax=scales(rows * COLUMNS // 64),
        shape=torch.Size([rows, COLUMNS]),
        code=functional.get_4bit_type("nf4", device="cpu"),
        blocksize=64,
        quant_type="nf4",
        dtype=torch.bfloat16,
    )
    group = {f"weight.{key}": value for key, value in state.as_dict(packed=True).items()}
    return {"weight": words(rows * COLUMNS // 8).view(torch.uint8).view(-1, 1), **group}


def nf4_decoder() -> Decoder:
    functional = import_maker("bitsandbytes.functional")

    def decode(group: Group) -> Any:
        codes = group.pop("weight")
        return functional.dequantize_4bit(codes, functional.QuantState.from_dict(group, "cpu"))

    return decode


def int4_group(rows: int) -> Group:
    return {
        "weight_packed": words(rows, COLUMNS // 8),
        "weight_scale": scales(rows, COLUMNS // GROUP).bfloat16(),
        "weight_shape": torch.tensor([rows, COLUMNS]),
    }


def int4_decoder() -> Decoder:
    scheme = import_maker("compressed_tensors.quantization").QuantizationScheme(**INT4_SCHEME)
    compressors = import_maker("compressed_tensors.compressors")
    compressor = compressors.BaseCompressor.get_value_from_registry("pack-quantized")
    return lambda group: compressor.decompress(group, scheme)["weight"]


def transposed_group(rows: int, codes: Any) -> Group:
    groups = COLUMNS // GROUP
    zeros = words(groups, rows // 8)
    return {"qweight": codes, "qzeros": zeros, "scales": scales(groups, rows).half()}


@dataclass(frozen=True)
class Scheme:
    settings: dict[str, object]
    group: Callable[[int], Group]
    maker: str = ""
    decoder: Callable[[], Decoder] | None = None

    def write(self, folder: Path, modules: int, rows: int) -> Sample:
        torch.manual_seed(0)
        tensors = {
            f"layers.{number}.{key}": value
            for number in range(modules)
            for key, value in self.group(rows).items()
        }
        save_file(tensors, folder / MODEL, {"format": "pt"})
        (folder / "config.json").write_text(json.dumps({"quantization_config": self.settings}))
        return Sample(0)

    def convert(self, model: Path, output: Path) -> Sample:
        assert self.decoder
        decode = self.decoder()
        watch = Stopwatch()
        groups: dict[str, Group] = {}
        for name, tensor in load_file(model).items():
            _, number, key = name.split(".", 2)
            groups.setdefault(f"layers.{number}.weight", {})[key] = tensor
        save_file({name: decode(group) for name, group in groups.items()}, output, {"format": "pt"})
        with output.open("rb") as file:
            os.fsync(file.fileno())
        return Sample(watch.seconds())


SCHEMES = {
    "FP8 blocks": Scheme(
        {"quant_method": "fp8", "weight_block_size": [GROUP, GROUP]},
        fp8_group,
        "transformers",
        fp8_decoder,
    ),
    "NF4": Scheme({"quant_method": "bitsandbytes"}, nf4_group, "bitsandbytes", nf4_decoder),
    "4-bit integers": Scheme(
        {"quant_method": "compressed-tensors", "config_groups": {"group_0": INT4_SCHEME}},
        int4_group,
        "compressed-tensors",
        int4_decoder,
    ),
    "GPTQ": Scheme(
        {"quant_method": "gptq", "bits": 4, "group_size": GROUP},
        lambda rows: transposed_group(rows, words(COLUMNS // 8, rows)),
    ),
    "AWQ": Scheme(
        {"quant_method": "awq", "bits": 4, "group_size": GROUP},
        lambda rows: transposed_group(rows, words(COLUMNS, rows // 8)),
    ),
}
