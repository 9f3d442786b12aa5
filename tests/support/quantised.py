"""Quantised models from tests/quant/vectors, which the makers' own packages wrote and decoded."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import numpy as np

from support import reference
from support.models import Tensor

VECTORS = Path(__file__).parents[1] / "quant" / "vectors"
_KINDS = {
    "BF16": ml_dtypes.bfloat16,
    "F32": np.float32,
    "F16": np.float16,
    "F8_E4M3": ml_dtypes.float8_e4m3fn,
    "I32": np.int32,
    "U8": np.uint8,
}


def tensor(values):
    (dtype,) = [name for name, kind in _KINDS.items() if values.dtype == kind]
    return Tensor(dtype, list(values.shape), values.tobytes())


def array(stored):
    return np.frombuffer(stored.data, _KINDS[stored.dtype]).reshape(stored.shape)


@dataclass
class Vector:
    scheme: str
    name: str
    dtype: str
    shape: list[int]
    sha256: str
    config: dict | None

    def __post_init__(self):
        self.model = reference.load(VECTORS / f"{self.scheme}.safetensors")

    @property
    def option(self):
        return f"dequantize={self.dtype}"

    @property
    def settings(self):
        return self.config.get("quantization_config") or self.config["quantization"]

    def write(self, folder: Path):
        """Writes `model` and `config` as they are by now, and returns `folder`."""
        self.model.write(folder / "model.safetensors")
        self.write_config(folder)
        return folder

    def write_config(self, folder: Path):
        if self.config is not None:
            (folder / "config.json").write_text(json.dumps(self.config, indent=2))

    def check(self, tensor):
        assert (tensor.dtype, tensor.shape) == (self.dtype, self.shape)
        assert hashlib.sha256(tensor.data).hexdigest() == self.sha256


def _descriptions():
    return json.loads((VECTORS / "dense.json").read_text())


def schemes():
    return list(_descriptions())


def vector(scheme):
    return Vector(scheme, **_descriptions()[scheme])
