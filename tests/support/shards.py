"""Sharded models, written and read independently of stfs."""

import json
from pathlib import Path

from support import files, reference
from support.models import Model, Tensor

INDEX = "model.safetensors.index.json"


def name(number, count=3):
    return f"model-{number:05}-of-{count:05}.safetensors"


def sample():
    """Three shards, `{file name: Model}`. Each tensor has 4 parameters in 16 bytes."""
    groups = [
        ["embed.weight", "layers.1.bias", "layers.1.weight"],
        ["layers.2.bias", "layers.2.weight"],
        ["layers.10.weight", "norm.weight"],
    ]
    return {
        name(number): Model(
            {tensor: Tensor.weights([4], seed=tensor) for tensor in group}, {"format": "pt"}
        )
        for number, group in enumerate(groups, 1)
    }


def merged(parts):
    """The one model that `parts` make up, with the metadata on which they all agree."""
    first, *others = parts.values()
    tensors = {key: tensor for part in parts.values() for key, tensor in part.tensors.items()}
    agreed = {
        key: value
        for key, value in first.metadata.items()
        if all(other.metadata.get(key) == value for other in others)
    }
    return Model(tensors, agreed)


def weight_map(parts):
    return {tensor: shard for shard, part in parts.items() for tensor in part.tensors}


def make_index(parts):
    return {
        "metadata": {"total_size": sum(len(part.data()) for part in parts.values())},
        "weight_map": dict(sorted(weight_map(parts).items())),
    }


def write_index(path: Path, index):
    """Writes `index` in the style of transformers, and returns `path`."""
    path.write_text(json.dumps(index, indent=2) + "\n")
    return path


def write(folder: Path, parts, index_name=INDEX):
    """Writes the shards and their index, and returns the index's path."""
    for shard, part in parts.items():
        part.write(folder / shard)
    return write_index(folder / index_name, make_index(parts))


def read_index(folder: Path, index_name=INDEX):
    return json.loads((folder / index_name).read_text(encoding="utf-8"))


def load_parts(folder: Path, index_name=INDEX):
    """The shards as the reference reads them. The index must agree with them exactly."""
    listed = read_index(folder, index_name)["weight_map"]
    parts = {shard: reference.load(folder / shard) for shard in sorted(set(listed.values()))}
    assert weight_map(parts) == listed
    assert sum(len(part.tensors) for part in parts.values()) == len(listed)
    return parts


def load(folder: Path, index_name=INDEX):
    return merged(load_parts(folder, index_name))


def identities(folder: Path):
    return {entry: files.identity(folder / entry) for entry in files.names(folder)}


def changed_since(before, folder: Path):
    """The names that were added, removed or rewritten since `before = identities(folder)`."""
    after = identities(folder)
    return {entry for entry in {*before, *after} if before.get(entry) != after.get(entry)}
