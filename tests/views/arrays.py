"""Tensors as NumPy arrays, and what the views should say of them, independently of stfs."""

import io
import json

import ml_dtypes
import numpy as np
import pytest

from support.models import DTYPE_BITS, Tensor

NATIVE = {
    "BOOL": np.bool_,
    **{f"I{bits}": np.dtype(f"i{bits // 8}").type for bits in (8, 16, 32, 64)},
    **{f"U{bits}": np.dtype(f"u{bits // 8}").type for bits in (8, 16, 32, 64)},
    "F16": np.float16,
    "F32": np.float32,
    "F64": np.float64,
    "C64": np.complex64,
}
WIDENED = {
    "BF16": ml_dtypes.bfloat16,
    "F8_E4M3": ml_dtypes.float8_e4m3fn,
    "F8_E5M2": ml_dtypes.float8_e5m2,
    "F8_E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "F8_E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "F8_E8M0": ml_dtypes.float8_e8m0fnu,
    "F4": ml_dtypes.float4_e2m1fn,
}
TYPES = NATIVE | WIDENED
SMALL_FLOATS = ["F16", *WIDENED]
SUFFIXES = {"npy": ".npy", "txt": ".txt", "stats": ".json", "png": ".png", "hist": ".png"}


def cast(values, dtype):
    with np.errstate(all="ignore"):
        return np.asarray(values).astype(TYPES[dtype])


def tensor(dtype, values):
    array = cast(values, dtype)
    data = array.tobytes()
    if dtype == "F4":
        halves = np.frombuffer(data, np.uint8)
        data = (halves[::2] | halves[1::2] << 4).tobytes()
    return Tensor(dtype, list(array.shape), data)


def array(stored):
    data = np.frombuffer(stored.data, np.uint8)
    if stored.dtype == "F4":
        data = np.stack([data & 15, data >> 4], axis=1).ravel()
    return data.view(TYPES[stored.dtype]).reshape(stored.shape)


def shown(stored):
    """As the npy view shows it."""
    return cast(array(stored), "F32") if stored.dtype in WIDENED else array(stored)


def precise(stored):
    with np.errstate(all="ignore"):
        return shown(stored).astype(np.complex128 if stored.dtype == "C64" else np.float64)


def normal(dtype, shape, seed=0):
    return tensor(dtype, np.random.default_rng(seed).standard_normal(shape))


def patterns(dtype):
    """Every bit pattern of a dtype of up to 16 bits; random ones and the extremes of the others."""
    bits = DTYPE_BITS[dtype]
    if bits <= 16:
        data = np.arange(1 << max(bits, 8), dtype="u2" if bits == 16 else "u1").tobytes()
    else:
        top = 1 << (bits - 1)
        extremes = np.array([0, 1, top - 1, top, top + 1, 2 * top - 1, 2, 3], f"u{bits // 8}")
        data = extremes.tobytes() + Tensor.random(dtype, [20000]).data
    return Tensor(dtype, [len(data) * 8 // bits // 8, 8], data)


def assert_same_bits(actual, expected):
    """NaN payloads aside."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    actual, expected = actual.ravel(), expected.ravel()
    if actual.dtype == np.complex64:
        actual, expected = actual.view(np.float32), expected.view(np.float32)
    with np.errstate(all="ignore"):
        both_nan = (actual != actual) & (expected != expected)
    unsigned = f"u{actual.itemsize}"
    wrong = np.flatnonzero((actual.view(unsigned) != expected.view(unsigned)) & ~both_nan)[:5]
    assert wrong.size == 0, f"at {wrong}: {actual[wrong]} instead of {expected[wrong]}"


def npy_bytes(values, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, np.asanyarray(values), version)
    return file.getvalue()


def view(mnt, kind, stem):
    return mnt / ".as" / kind / f"{stem}{SUFFIXES[kind]}"


def stats_of(mnt, stem):
    """The fields that `stfs ls --stats` has too."""
    stats = json.loads(view(mnt, "stats", stem).read_text())
    del stats["kurtosis"], stats["percentiles"], stats["histogram"]
    return stats


def roughly(fields):
    return {
        key: pytest.approx(value, rel=1e-10, abs=1e-14) if isinstance(value, float) else value
        for key, value in fields.items()
    }


def expected_stats(stored):
    values = precise(stored).ravel()
    if stored.dtype == "C64":
        values = np.abs(values)
    finite = values[np.isfinite(values)]
    moments = {"min": np.min, "max": np.max, "mean": np.mean, "std": np.std, "l2": np.linalg.norm}
    stats = {key: float(of(finite)) if finite.size else None for key, of in moments.items()}
    stats["count"] = values.size
    stats["zeros"] = int((values == 0).sum())
    stats["nan"] = int(np.isnan(values).sum())
    stats["inf"] = int(np.isinf(values).sum())
    return roughly(stats)


def expected_change(name, before, after):
    """The entry of `stfs diff --json` for tensors whose finite parts are not all zero."""
    a, b = precise(before).ravel(), precise(after).ravel()
    finite = np.isfinite(a) & np.isfinite(b)
    nonfinite = int((~finite & (a != b) & ~(np.isnan(a) & np.isnan(b))).sum())
    a, b, norm = a[finite], b[finite], np.linalg.norm
    change = {
        "name": name,
        "max_abs": float(np.abs(b - a).max()),
        "relative_l2": float(norm(b - a) / norm(a)),
        "cosine": float(np.vdot(a, b).real / (norm(a) * norm(b))),
        "nonfinite": nonfinite,
    }
    return roughly(change)


def diff(stfs, a, b):
    result = stfs.run("diff", "--json", a, b, code=(0, 1))
    report = json.loads(result.stdout)
    assert report["identical"] == (result.returncode == 0)
    return report
