"""The NAME.bin and NAME.json layout, read and written independently of stfs."""

import json
import os
from pathlib import Path
from urllib.parse import unquote

from support.models import Model, Tensor

METADATA = "__metadata__.json"


def read_model(root: Path):
    """The model that a flat or tree-shaped directory shows. Ties count through the metadata."""
    tensors = {}
    for folder, _, files in os.walk(root):
        for path in (Path(folder, file) for file in files if file.endswith(".bin")):
            if path.is_symlink():
                continue
            stem = str(path.relative_to(root)).removesuffix(".bin")
            entry = json.loads((root / f"{stem}.json").read_bytes())
            name = entry["name"] if "%~" in stem else unquote(stem.replace("/", "."))
            assert name not in tensors, f"two files show {name!r}"
            tensors[name] = Tensor(entry["dtype"], entry["shape"], path.read_bytes())
    return Model(tensors, json.loads((root / METADATA).read_bytes()))


def entry_text(dtype, shape):
    """NAME.json as stfs spells it."""
    return json.dumps({"dtype": dtype, "shape": shape}) + "\n"


def write_tensor(root: Path, stem, tensor):
    (root / f"{stem}.bin").write_bytes(tensor.data)
    (root / f"{stem}.json").write_text(entry_text(tensor.dtype, tensor.shape))
