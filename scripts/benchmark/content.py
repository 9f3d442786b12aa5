"""Digests of files and models, by which the contenders' results are compared."""

import json
import zlib
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open

from .process import Failure

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
PAGE = 4 * KIB

# Each tensor's dtype, shape and digest.
Fingerprint = dict[str, tuple[str, list[int], int]]


def expect(condition: bool, claim: str) -> None:
    if not condition:
        raise Failure(f"it is not true that {claim}")


def digest(pieces: Iterable[bytes]) -> int:
    """The CRC of the sums of each page, which keeps up with the page cache as a plain CRC won't."""
    crc = 0
    for piece in pieces:
        pages = np.frombuffer(piece + bytes(-len(piece) % PAGE), np.uint64).reshape(-1, PAGE // 8)
        crc = zlib.crc32(pages.sum(axis=1).tobytes(), crc)
    return crc


def read_range(path: Path, start: int, size: int, block: int = 512 * KIB) -> Iterator[bytes]:
    with path.open("rb", buffering=0) as file:
        file.seek(start)
        for done in range(0, size, block):
            yield file.read(min(block, size - done))


def data_start(model: Path) -> int:
    with model.open("rb") as file:
        return 8 + int.from_bytes(file.read(8), "little")


def read_header(model: Path) -> dict[str, Any]:
    with model.open("rb") as file:
        header: dict[str, Any] = json.loads(file.read(data_start(model))[8:])
    return header


def tensor_names(model: Path) -> list[str]:
    """Asks the reference, which thereby validates the file."""
    with safe_open(model, "np") as opened:
        return list(opened.keys())


def fingerprint(model: Path, patches: Mapping[str, bytes] | None = None) -> Fingerprint:
    """With `patches`, as if the tensors named there began with those bytes."""
    header, start = read_header(model), data_start(model)
    found = {}
    for name in tensor_names(model):
        entry = header[name]
        begin, end = entry["data_offsets"]
        patch = (patches or {}).get(name, b"")
        rest = read_range(model, start + begin + len(patch), end - begin - len(patch))
        found[name] = (entry["dtype"], entry["shape"], digest(chain([patch], rest)))
    return found
