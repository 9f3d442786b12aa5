"""`stfs quantize` writes the bytes that each scheme's maker does."""

import json

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from makers.quantisers import QUANTISERS
from makers.record import DTYPES, bytes_of
from makers.test_real_models import download

# The last of each is as ragged as the maker allows.
SHAPES = {
    "fp8": (203, 1499),
    "int8": (203, 1280),
    "int4": (203, 1280),
    "nvfp4": (203, 1488),
    "mxfp4": (203, 1504),
    "fp8-block": (384, 1280),
    "nf4": (203, 1499),
    "mlx-4": (203, 1472),
    "mlx-8": (203, 1472),
    "comfy-fp8": (203, 1499),
    "comfy-nvfp4": (203, 1499),
}


@pytest.fixture(scope="module")
def real():
    path = download("HuggingFaceTB/SmolLM2-135M-Instruct") / "model.safetensors"
    with safe_open(path, "pt") as model:
        weight = model.get_tensor("model.layers.3.mlp.down_proj.weight").float()
    # The noise gives F16 and F32 bits of their own.
    weight *= 1 + torch.randn(weight.shape, generator=torch.Generator().manual_seed(0)) / 200
    weight[5] = weight[128:256, 128:256] = 0
    weight[6] *= weight[6] > 0  # Pruning leaves negative zeros.
    weight[7] = 1.5
    weight[8:24] *= torch.logspace(-1, -9, 16)[:, None]
    return weight


def quantised(stfs, folder, weights, *arguments):
    save_file(
        {f"layers.0.{name}.weight": w for name, w in weights.items()}, folder / "model.safetensors"
    )
    (folder / "config.json").write_text('{"model_type": "llama"}')
    report = json.loads(stfs.run("quantize", "--json", "--commit", folder, *arguments).stdout)
    found = load_file(folder / "model.safetensors")
    return {name.removeprefix("layers.0."): value for name, value in found.items()}, report


def check(found, module, expected):
    own = {k.removeprefix(f"{module}."): v for k, v in found.items() if k.startswith(f"{module}.")}
    own.pop("comfy_quant", None)
    assert own.keys() == expected.keys()
    for ending, value in expected.items():
        assert (own[ending].dtype, own[ending].shape) == (value.dtype, value.shape), ending
        differing = sum(a != b for a, b in zip(bytes_of(own[ending]), bytes_of(value), strict=True))
        assert not differing, ending


@pytest.mark.parametrize("dtype", DTYPES, ids=DTYPES.get)
@pytest.mark.parametrize("scheme", QUANTISERS)
def test_the_bytes_are_the_makers(stfs, folder, tmp_path, real, scheme, dtype):
    rows, columns = SHAPES[scheme]
    weights = {"down_proj": real[:512].to(dtype), "o_proj": real[:rows, :columns].to(dtype).clone()}
    found, report = quantised(stfs, folder, weights, scheme)
    for module, weight in weights.items():
        check(found, module, QUANTISERS[scheme](weight))

    stfs.run("convert", folder, "dense.safetensors", "-o", f"dequantize={DTYPES[dtype]}")
    dense = load_file(tmp_path / "dense.safetensors")
    for entry in report["quantized"]:
        weight = weights[entry["name"].split(".")[2]].double()
        error = (dense[entry["name"]].double() - weight).norm() / weight.norm()
        assert entry["relative_error"] == pytest.approx(error.item(), rel=1e-4)


@pytest.mark.parametrize(
    ("scheme", "group"),
    [("int4", 16), ("int8", 512), ("fp8-block", 32), ("nf4", 1024), ("mlx-4", 32)],
)
def test_other_groups(stfs, folder, real, scheme, group):
    weight = real[:160].bfloat16()
    found, _ = quantised(stfs, folder, {"o_proj": weight}, scheme, "--group", str(group))
    check(found, "o_proj", QUANTISERS[scheme](weight, group))


def test_joined_weights_share_the_outer_scale_of_nvfp4(stfs, folder, real):
    names = ["q_proj", "k_proj", "v_proj", "o_proj"]
    weights = {name: (real[32:96] * (1 + i % 3)).bfloat16() for i, name in enumerate(names)}
    found, _ = quantised(stfs, folder, weights, "nvfp4")
    for name, weight in weights.items():
        peak = None if name == "o_proj" else weights["v_proj"].abs().max()
        check(found, name, QUANTISERS["nvfp4"](weight, peak=peak))
