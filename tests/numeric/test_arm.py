"""stfs for aarch64, under qemu, saves the same bytes as this machine's. See scripts/test-arm."""

import os
import shutil

import numpy as np
import pytest

from support import llamas, merging, quantised
from support.merging import factors, noise, pair

pytestmark = pytest.mark.arm

SAVING = "--commit -o output=out,accept=all"
JOBS = [
    *(f"cast odd {dtype} {SAVING}" for dtype in ("F16", "BF16", "F8_E4M3", "F8_E5M2", "F64")),
    *(
        f"merge {model} {other} {SAVING}"
        for model, other in [
            ("odd", "odd-too"),
            ("odd", "--lora adapter"),
            ("model", "--lora adapter"),
            ("model", "--lora dora"),
            ("model", "other --method slerp"),
            ("model", "other odd --method ties --density 0.3 --base odd-too"),
            ("model", "other --method dare_linear --density 0.5 --seed 1 --base odd-too"),
        ]
    ),
    f"calc odd 'exp(x) + log(abs(x)) * sqrt(x) / x ** 1.7' {SAVING}",
    f"calc model 'round(9 * x) / std(x) + mean(x, 0) * randn(1)' {SAVING}",
    f"set model {llamas.QUERY} {llamas.QUERY}@T {SAVING}",
    *(
        f"convert model out.gguf --dtype {kind}"
        for kind in ("F16", "Q8_0", "Q4_0", "Q4_K_M", "Q5_K_M", "Q6_K")
    ),
    *(
        f"quantize model {scheme} '*q_proj*' {SAVING}"
        for scheme in (
            "fp8",
            "int8",
            "int4",
            "nvfp4",
            "mxfp4",
            "fp8-block",
            "nf4",
            "mlx-4",
            "mlx-8",
        )
    ),
]


def write_inputs(folder):
    arrays = llamas.save(folder / "model")
    merging.save(
        folder / "other/model.safetensors",
        {
            name: noise(*array.shape, seed=f"other {name}", dtype="BF16")
            for name, array in arrays.items()
        },
    )
    # Any bits: subnormals, Inf, and NaN of either sign.
    for seed, name in enumerate(["odd", "odd-too"]):
        generator = np.random.default_rng(seed)
        odd = {
            key: generator.integers(0, 1 << 16, array.shape, np.uint16).view(array.dtype)
            for key, array in arrays.items()
        }
        merging.save(folder / name / "model.safetensors", odd)
    module = llamas.QUERY.removesuffix(".weight")
    adapter = pair(module, *factors(module, *arrays[llamas.QUERY].shape))
    merging.save_peft(folder / "adapter", adapter)
    magnitudes = {f"{module}.lora_magnitude_vector": abs(noise(len(arrays[llamas.QUERY])))}
    merging.save_peft(folder / "dora", adapter | magnitudes, use_dora=True)


def assert_same_output(stfs, folder, job):
    results = []
    for program in ("stfs", os.environ["STFS_ARM"]):
        stfs.sh(f"{program} {job}", cwd=folder)
        (output,) = folder.glob("out*")
        (weights,) = output.glob("*.safetensors") if output.is_dir() else [output]
        results.append(weights.read_bytes())
        (shutil.rmtree if output.is_dir() else os.remove)(output)
    assert results[0] == results[1]


@pytest.mark.parametrize("job", JOBS)
def test_saved_bytes(stfs, folder, job):
    write_inputs(folder)
    assert_same_output(stfs, folder, job)


@pytest.mark.parametrize("scheme", quantised.schemes())
def test_dequantised_bytes(stfs, folder, scheme):
    vector = quantised.vector(scheme)
    (folder / "model").mkdir()
    vector.write(folder / "model")
    assert_same_output(stfs, folder, f"convert model out.safetensors -o {vector.option}")
