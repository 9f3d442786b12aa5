"""What people do in Python today. Run these through `in_child`: PyTorch's threads break a fork."""

import json
import os
from pathlib import Path
from typing import Any

import ml_dtypes  # type: ignore[import-not-found, unused-ignore]  # noqa: F401 (BF16 for NumPy)
import numpy as np
import safetensors.numpy
import torch  # type: ignore[import-not-found, unused-ignore]
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from .content import digest
from .process import Sample, Stopwatch


def load_shards(folder: Path) -> dict[str, Any]:
    index = json.loads((folder / "model.safetensors.index.json").read_text())
    # load_file only maps the file; the copy is what reads it.
    return {
        name: tensor.clone()
        for shard in sorted(set(index["weight_map"].values()))
        for name, tensor in load_file(folder / shard).items()
    }


def load_model(folder: Path, check: bool) -> Sample:
    watch = Stopwatch()
    tensors = load_shards(folder)
    seconds = watch.seconds()
    if not check:
        return Sample(seconds)
    digests = {
        name: digest([tensor.view(torch.uint8).numpy().tobytes()])
        for name, tensor in tensors.items()
    }
    return Sample(seconds, result=digests)


def sum_tensors(model: Path) -> Sample:
    watch = Stopwatch()
    with safe_open(model, "pt") as opened:
        names = opened.keys()
        sums = [int(opened.get_tensor(name).view(torch.int64).sum()) for name in names]
    return Sample(watch.seconds(), result=sums)


def copy_tensors(model: Path) -> Sample:
    watch = Stopwatch()
    with safe_open(model, "pt") as opened:
        names = opened.keys()
        last_values = [float(opened.get_tensor(name).clone().flatten()[-1]) for name in names]
    return Sample(watch.seconds(), result=last_values)


def list_keys(model: Path) -> Sample:
    watch = Stopwatch()
    with safe_open(model, "np") as opened:
        keys = opened.keys()
        return Sample(watch.seconds(), result=sorted(keys))


def patch_with_numpy(model: Path, output: Path, name: str, patch: bytes) -> Sample:
    watch = Stopwatch()
    arrays = safetensors.numpy.load_file(model)
    arrays[name].view(np.uint8).reshape(-1)[: len(patch)] = np.frombuffer(patch, np.uint8)
    safetensors.numpy.save_file(arrays, output, {"format": "pt"})
    return Sample(watch.seconds())


def patch_with_torch(model: Path, output: Path, name: str, patch: bytes) -> Sample:
    values = torch.frombuffer(bytearray(patch), dtype=torch.uint8)
    watch = Stopwatch()
    tensors = load_file(model)
    tensors[name].view(torch.uint8).view(-1)[: len(patch)] = values
    save_file(tensors, output, {"format": "pt"})
    return Sample(watch.seconds())


def save_checkpoint(folder: Path, output: Path) -> Sample:
    watch = Stopwatch()
    torch.save(load_shards(folder), output)
    return Sample(watch.seconds())


def convert_checkpoint(checkpoint: Path, output: Path) -> Sample:
    watch = Stopwatch()
    save_file(torch.load(checkpoint, weights_only=True), output, {"format": "pt"})
    with output.open("rb") as file:
        os.fsync(file.fileno())
    return Sample(watch.seconds())
