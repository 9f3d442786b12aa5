"""The models that the rows work on: random, not sparse, made once and never changed."""

import json
import math
import shutil
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from . import reference
from .content import MIB
from .process import in_child, run

MODEL = "model.safetensors"
ONLY_TENSOR = "weight"
COLUMNS = 4096
ROW_BYTES = 2 * COLUMNS
LAYER_BYTES = 16 * MIB
SHARDS = 4


def layer_name(number: int) -> str:
    return f"model.layers.{number}.mlp.weight"


def random_bytes(size: int, seed: int) -> bytes:
    return np.random.default_rng(seed).bytes(size)


def write_model(
    path: Path, shapes: Mapping[str, tuple[int, ...]], seed: int, **metadata: str
) -> None:
    """Writes BF16 weights with a normal distribution, as a trained model's roughly have."""
    header: dict[str, object] = {"__metadata__": {"format": "pt", **metadata}}
    size = 0
    for name, shape in shapes.items():
        offsets = [size, size + 2 * math.prod(shape)]
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": offsets}
        size = offsets[1]
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)

    random = np.random.default_rng(seed)
    # Drawing from a table is several times faster than drawing from the distribution.
    table = random.normal(0, 0.02, 1 << 16).astype(np.float32).view(np.uint16)[1::2].copy()
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for done in range(0, size, MIB):
            picks = random.integers(0, 1 << 16, min(MIB, size - done) // 2, np.uint16)
            file.write(table.take(picks).tobytes())


class Inputs:
    """Sizes and counts are given at full scale."""

    def __init__(self, folder: Path, scale: float) -> None:
        self.folder = folder / f"scale-{scale:g}"
        self.scale = scale

    def count(self, full: int) -> int:
        return max(2, round(full * self.scale))

    def size(self, full: int) -> int:
        return self.count(full // ROW_BYTES) * ROW_BYTES

    def cached(self, name: str, fill: Callable[[Path], object]) -> Path:
        folder = self.folder / name
        if not folder.exists():
            print(f"  making the input {name}", file=sys.stderr)
            partial = self.folder / "partial"
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
            fill(partial)
            run("sync", "--file-system", partial)
            partial.rename(folder)
        return folder

    def model(self, name: str, shapes: dict[str, tuple[int, int]], seed: int = 0) -> Path:
        return self.cached(name, lambda folder: write_model(folder / MODEL, shapes, seed)) / MODEL

    def layers(self, numbers: range) -> dict[str, tuple[int, int]]:
        rows = self.size(LAYER_BYTES) // ROW_BYTES
        return {layer_name(number): (rows, COLUMNS) for number in numbers}

    def one_tensor(self, size: int) -> Path:
        shape = (self.size(size) // ROW_BYTES, COLUMNS)
        return self.model(f"tensor-{size // MIB}M", {ONLY_TENSOR: shape})

    def layered(self, size: int, seed: int = 0) -> Path:
        shapes = self.layers(range(size // LAYER_BYTES))
        return self.model(f"layers-{size // MIB}M-{seed}", shapes, seed)

    def many_tensors(self, count: int) -> Path:
        shapes = {layer_name(number): (4, 8) for number in range(self.count(count))}
        return self.model(f"tensors-{count}", shapes)

    def many_ties(self, count: int) -> Path:
        shapes = {layer_name(number): (4, 8) for number in range(self.count(count))}
        ties = {f"tie.{number}": name for number, name in enumerate(shapes)}

        def fill(folder: Path) -> None:
            write_model(folder / MODEL, shapes, 0, **ties)

        return self.cached(f"ties-{count}", fill) / MODEL

    def squashed(self, model: Path) -> Path:
        """An uncompressed image, which is the fastest kind to read."""

        def fill(folder: Path) -> None:
            run("mksquashfs", model.parent, folder / "image", "-noI", "-noD", "-noF", "-noX")

        return self.cached(f"{model.parent.name}-squashed", fill) / "image"

    def sharded(self, shards: int = SHARDS, per_shard: int = 32) -> Path:
        """A model folder, by default of 2 GiB."""

        def fill(folder: Path) -> None:
            weight_map: dict[str, str] = {}
            for shard in range(shards):
                name = f"model-{shard + 1:05}-of-{shards:05}.safetensors"
                shapes = self.layers(range(shard * per_shard, (shard + 1) * per_shard))
                write_model(folder / name, shapes, seed=shard)
                weight_map |= dict.fromkeys(shapes, name)
            total_size = len(weight_map) * self.size(LAYER_BYTES)
            index = {"metadata": {"total_size": total_size}, "weight_map": weight_map}
            (folder / f"{MODEL}.index.json").write_text(json.dumps(index))

        return self.cached(f"sharded-{shards}-{per_shard}", fill)

    def checkpoint(self) -> Path:
        """The sharded model as one PyTorch checkpoint."""
        model = self.sharded()

        def fill(folder: Path) -> None:
            in_child(lambda: reference.save_checkpoint(model, folder / "model.pt"))

        return self.cached("checkpoint", fill) / "model.pt"
