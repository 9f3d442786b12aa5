"""Models as arrays, adapters in each dialect, and the formulas of the merges in float64."""

import json

import ml_dtypes
import numpy as np

from support import reference
from support.models import Model, Tensor

DTYPES = {
    "F64": np.float64,
    "F32": np.float32,
    "F16": np.float16,
    "BF16": ml_dtypes.bfloat16,
    "F8_E4M3": ml_dtypes.float8_e4m3fn,
    "I64": np.int64,
    "I32": np.int32,
    "U8": np.uint8,
}
PEFT = "base_model.model."


def noise(*shape, seed=0, dtype="F32"):
    generator = np.random.default_rng([*shape, *str(seed).encode()])
    return np.asarray(generator.standard_normal(shape)).astype(DTYPES[dtype])


def wide(array):
    return np.asarray(array).astype(np.float64)


def save(path, arrays, metadata=None):
    names = {np.dtype(dtype): name for name, dtype in DTYPES.items()}
    tensors = {
        name: Tensor(names[array.dtype], list(array.shape), array.tobytes())
        for name, array in arrays.items()
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    return Model(tensors, metadata).write(path)


def load(path):
    return {
        name: np.frombuffer(tensor.data, DTYPES[tensor.dtype]).reshape(tensor.shape)
        for name, tensor in reference.load(path).tensors.items()
    }


def staged(mnt, name="model.safetensors"):
    return load(mnt / ".as/model" / name)


def factors(module, outputs, inputs, rank=4, dtype="F32"):
    """The down and the up factor of one layer."""
    down = noise(rank, inputs, seed=f"{module} down", dtype=dtype)
    return down, noise(outputs, rank, seed=f"{module} up", dtype=dtype)


def pair(module, down, up):
    return {f"{module}.lora_A.weight": down, f"{module}.lora_B.weight": up}


def save_peft(folder, arrays, **config):
    save(folder / "adapter_model.safetensors", {PEFT + key: arrays[key] for key in arrays})
    config = {"peft_type": "LORA", "r": 4, "lora_alpha": 4, **config}
    (folder / "adapter_config.json").write_text(json.dumps(config, indent=2))
    return folder


def assert_rounded(actual, exact):
    """Within half a step of the dtype, plus what arithmetic in F32 may add."""
    info = ml_dtypes.finfo(actual.dtype)
    slack = 2e-6 * max(np.abs(exact).max(initial=0), 1) + float(info.smallest_subnormal)
    assert actual.shape == exact.shape
    np.testing.assert_allclose(wide(actual), exact, rtol=float(info.eps) / 2, atol=slack)


def assert_merged(actual, before, changed):
    """The tensors in `changed` have those values in their old dtype, and all others their bytes."""
    assert actual.keys() == before.keys()
    for name, array in actual.items():
        assert array.dtype == before[name].dtype
        if name in changed:
            assert_rounded(array, changed[name])
        else:
            assert array.tobytes() == before[name].tobytes(), name


def slerp(a, b, t):
    a, b = wide(a), wide(b)
    norms = np.linalg.norm(a) * np.linalg.norm(b)
    cosine = np.vdot(a, b) / norms if norms else 0
    if abs(cosine) > 0.9995:
        return (1 - t) * a + t * b
    angle = np.arccos(cosine)
    return (np.sin((1 - t) * angle) * a + np.sin(t * angle) * b) / np.sin(angle)


def ties(target, base, others, weights, density):
    """Among equal differences, the first are kept."""
    votes = []
    for other, weight in zip(others, weights, strict=True):
        magnitudes = np.abs(other.astype(np.float32) - base.astype(np.float32)).ravel()
        kept = np.argsort(-magnitudes, kind="stable")[: max(1, int(density * base.size))]
        mask = np.zeros(base.size)
        mask[kept] = 1
        votes.append(weight * (wide(other) - wide(base)) * mask.reshape(base.shape))
    elected = np.where(sum(votes) >= 0, 1, -1)
    agree = [np.sign(vote) == elected for vote in votes]
    total = sum(vote * agrees for vote, agrees in zip(votes, agree, strict=True))
    divisor = sum(weight * agrees for weight, agrees in zip(weights, agree, strict=True))
    return wide(target) + total / np.where(divisor == 0, 1, divisor)


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content, indent=2))
    return path


def held_by(stfs, target):
    """The kinds of the warnings that would hold a commit."""
    status = json.loads(stfs.run("status", "--json", target, code=(0, 5)).stdout)
    return {warning["kind"] for warning in status["warnings"]}
