"""Models in memory, and writers for valid and deliberately odd files."""

import json
import math
import random
import struct
from dataclasses import dataclass, replace
from pathlib import Path

_DTYPES_BY_BITS = {
    64: "U64 I64 F64 C64",
    32: "F32 U32 I32",
    16: "BF16 F16 U16 I16",
    8: "F8_E5M2FNUZ F8_E4M3FNUZ F8_E8M0 F8_E4M3 F8_E5M2 I8 U8 BOOL",
    6: "F6_E3M2 F6_E2M3",
    4: "F4",
}
DTYPE_BITS = {name: bits for bits, names in _DTYPES_BY_BITS.items() for name in names.split()}

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30


def byte_size(dtype, shape):
    return math.prod(shape) * DTYPE_BITS[dtype] // 8


@dataclass(frozen=True)
class Tensor:
    dtype: str
    shape: list[int]
    data: bytes

    @classmethod
    def random(cls, dtype, shape, seed=0):
        """Arbitrary bytes of the right size, the same for the same arguments."""
        generator = random.Random(f"{dtype} {shape} {seed}")
        return cls(dtype, shape, generator.randbytes(byte_size(dtype, shape)))

    @classmethod
    def weights(cls, shape, seed=0):
        """F32 values that survive a cast, which arbitrary bytes do not."""
        generator = random.Random(f"{shape} {seed}")
        values = [generator.uniform(-1, 1) for _ in range(math.prod(shape))]
        return cls("F32", shape, struct.pack(f"<{len(values)}f", *values))

    @classmethod
    def of_bytes(cls, data):
        return cls("U8", [len(data)], data)

    def patched(self, offset, data):
        return replace(self, data=self.data[:offset] + data + self.data[offset + len(data) :])

    def __repr__(self):
        return f"Tensor({self.dtype}, {self.shape}, {len(self.data)} B: {self.data[:16].hex()})"


@dataclass
class Model:
    """Compares equal whatever the order of tensors and of metadata keys."""

    tensors: dict[str, Tensor]
    metadata: dict[str, str]

    def __init__(self, tensors, metadata=None):
        self.tensors = dict(tensors)
        self.metadata = dict(metadata or {})

    def __getitem__(self, name):
        return self.tensors[name]

    def __setitem__(self, name, tensor):
        self.tensors[name] = tensor

    def __delitem__(self, name):
        del self.tensors[name]

    def copy(self):
        return Model(self.tensors, self.metadata)

    def rename(self, old, new):
        self[new] = self.tensors.pop(old)

    def patch(self, name, offset, data):
        self[name] = self[name].patched(offset, data)

    def header(self):
        layout = {name: (tensor.dtype, tensor.shape) for name, tensor in self.tensors.items()}
        return make_header(layout, self.metadata)

    def data(self):
        return b"".join(tensor.data for tensor in self.tensors.values())

    def write(self, path):
        """Writes the tensors in their present order, and returns `path`."""
        return write_raw(path, self.header(), self.data())


def sample():
    """A small model whose order is neither alphabetical nor the reference writer's."""
    layout = {
        "step": ("I64", []),
        "layers.1.weight": ("F32", [4, 4]),
        "layers.0.weight": ("F32", [4, 4]),
        "layers.0.bias": ("F32", [4]),
        "embed.weight": ("BF16", [1000, 8]),
    }
    tensors = {name: Tensor.random(*entry, seed=name) for name, entry in layout.items()}
    return Model(tensors, {"format": "pt", "author": "someone"})


def make_header(layout, metadata=None):
    """The header for `{name: (dtype, shape)}`, laid out in that order."""
    header = {"__metadata__": metadata} if metadata else {}
    offset = 0
    for name, (dtype, shape) in layout.items():
        end = offset + byte_size(dtype, shape)
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [offset, end]}
        offset = end
    return header


def write_raw(path: Path, header, data=b"", *, pad=True):
    """Writes `header` (bytes, text or a JSON value) and `data` unchecked, and returns `path`."""
    if not isinstance(header, bytes | str):
        header = json.dumps(header, separators=(",", ":"), ensure_ascii=False)
    if isinstance(header, str):
        header = header.encode()
    if pad:
        header += b" " * (-len(header) % 8)
    path.write_bytes(struct.pack("<Q", len(header)) + header + data)
    return path


def write_sparse(path: Path, layout, marks=()):
    """Writes a model of holes, but for each `(name, offset, bytes)` in `marks`."""
    header = make_header(layout)
    start = write_raw(path, header).stat().st_size
    with path.open("r+b") as file:
        file.truncate(start + sum(byte_size(*entry) for entry in layout.values()))
        for name, offset, data in marks:
            file.seek(start + header[name]["data_offsets"][0] + offset)
            file.write(data)
    return path


def read_header(path: Path):
    """The header in the file's own order, and the offset at which the data starts."""
    with path.open("rb") as file:
        (length,) = struct.unpack("<Q", file.read(8))
        return json.loads(file.read(length)), 8 + length
