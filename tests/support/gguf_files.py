"""GGUF files, written and read without stfs. The reader refuses what ggml does."""

import json
import math
import random
import struct
from dataclasses import dataclass, field
from pathlib import Path

from support.models import Tensor

TYPES = [
    "u8",
    "i8",
    "u16",
    "i16",
    "u32",
    "i32",
    "f32",
    "bool",
    "string",
    "list",
    "u64",
    "i64",
    "f64",
]
CODES = dict(zip(TYPES, "BbHhIif?..Qqd", strict=True))
# The number of each dtype, and the values and the bytes of its block.
DTYPES = {
    "F32": (0, 1, 4),
    "F16": (1, 1, 2),
    "Q4_0": (2, 32, 18),
    "Q8_0": (8, 32, 34),
    "Q4_K": (12, 256, 144),
    "IQ2_XXS": (16, 256, 66),
    "IQ4_NL": (20, 32, 18),
    "I8": (24, 1, 1),
    "BF16": (30, 1, 2),
    "GGML_137": (137, 32, 32),
}
PADDING_KEY = "stfs.padding"


def size_of(dtype, shape):
    _, values, size = DTYPES[dtype]
    return math.prod(shape) // values * size


def noise(dtype, shape, seed=0):
    data = random.Random(f"{dtype} {shape} {seed}").randbytes(size_of(dtype, shape))
    return Tensor(dtype, shape, data)


def _value(kind, value):
    """Bytes stand for themselves, also in place of a number."""
    if isinstance(value, list):
        inner = [_value(*item) if kind == "list" else _value(kind, item) for item in value]
        return struct.pack("<IQ", TYPES.index(kind), len(value)) + b"".join(inner)
    if kind == "string":
        data = value if isinstance(value, bytes) else value.encode()
        return struct.pack("<Q", len(data)) + data
    return value if isinstance(value, bytes) else struct.pack("<" + CODES[kind], value)


def _typed(kind, value):
    number = TYPES.index("list" if isinstance(value, list) else kind)
    return struct.pack("<I", number) + _value(kind, value)


@dataclass
class Gguf:
    """A key's value is its type and then a value or a list. Equal models have the same bits."""

    keys: dict = field(default_factory=dict)
    tensors: dict = field(default_factory=dict)
    version: int = 3
    room: int = 0

    def _bits(self):
        return {key: _typed(*value) for key, value in self.keys.items()}, self.tensors, self.version

    def __eq__(self, other):
        return self._bits() == other._bits()

    def to_bytes(self, gap=0):
        alignment = self.keys.get("general.alignment", (0, 32))[1]
        header = b"GGUF" + struct.pack("<IQQ", self.version, len(self.tensors), len(self.keys))
        header += b"".join(_value("string", key) + _typed(*self.keys[key]) for key in self.keys)
        data = b""
        for name, tensor in self.tensors.items():
            rank, number = len(tensor.shape), DTYPES[tensor.dtype][0]
            header += _value("string", name)
            header += struct.pack(f"<I{rank}QIQ", rank, *tensor.shape[::-1], number, len(data))
            data += tensor.data + bytes(-len(tensor.data) % alignment + gap)
        return header + bytes(-len(header) % alignment) + data

    def write(self, path):
        path.write_bytes(self.to_bytes())
        return path

    def write_split(self, stem, counts):
        """`counts` has the number of tensors in each file. Returns the first."""
        names = iter(self.tensors)
        for number, count in enumerate(counts):
            keys = {} if number else dict(self.keys)
            keys["split.no"] = ("u16", number)
            keys["split.count"] = ("u16", len(counts))
            keys["split.tensors.count"] = ("i32", len(self.tensors))
            tensors = {name: self.tensors[name] for name in [next(names) for _ in range(count)]}
            Gguf(keys, tensors).write(part(stem, number, len(counts)))
        return part(stem, 0, len(counts))


def part(stem, number, count):
    return Path(f"{stem}-{number + 1:05}-of-{count:05}.gguf")


class _Cursor:
    def __init__(self, data):
        self.data, self.at = data, 0

    def take(self, size):
        self.at += size
        assert self.at <= len(self.data)
        return self.data[self.at - size : self.at]

    def value(self, kind):
        if kind == "string":
            data = self.take(self.value("u64"))
            text = data.decode(errors="replace")
            return text if text.encode() == data else data
        data = self.take(struct.calcsize(CODES[kind]))
        (value,) = struct.unpack("<" + CODES[kind], data)
        return value if value == value and _value(kind, value) == data else data

    def typed(self):
        kind = TYPES[self.value("u32")]
        if kind != "list":
            return kind, self.value(kind)
        kind = TYPES[self.value("u32")]
        assert kind != "list"
        return kind, [self.value(kind) for _ in range(self.value("u64"))]


def read_file(path):
    cursor = _Cursor(Path(path).read_bytes())
    assert cursor.take(4) == b"GGUF"
    model = Gguf(version=cursor.value("u32"))
    tensors, keys = cursor.value("u64"), cursor.value("u64")
    model.keys = {cursor.value("string"): cursor.typed() for _ in range(keys)}
    assert len(model.keys) == keys
    assert "" not in model.keys
    model.room = len(model.keys.pop(PADDING_KEY, (0, ""))[1])
    records = []
    for _ in range(tensors):
        name = cursor.value("string")
        shape = [cursor.value("u64") for _ in range(cursor.value("u32"))][::-1]
        records.append((name, shape, cursor.value("u32"), cursor.value("u64")))
    alignment = model.keys.get("general.alignment", (0, 32))[1]
    assert not any(cursor.take(min(-cursor.at % alignment, len(cursor.data) - cursor.at)))
    start = cursor.at
    for name, shape, number, offset in records:
        (dtype,) = [dtype for dtype in DTYPES if DTYPES[dtype][0] == number]
        assert len(name.encode()) < 64
        assert len(shape) <= 4
        assert name not in model.tensors
        assert offset == cursor.at - start
        assert not shape or shape[-1] % DTYPES[dtype][1] == 0
        model.tensors[name] = Tensor(dtype, shape, cursor.take(size_of(dtype, shape)))
        assert not any(cursor.take(-size_of(dtype, shape) % alignment))
    assert cursor.at == len(cursor.data)
    return model


def read(path):
    """The model of a file, or of the split set that it is the first of."""
    model = read_file(path)
    count = model.keys.get("split.count", (0, 1))[1]
    if count <= 1:
        return model
    parts = [read_file(part(str(path)[:-20], number, count)) for number in range(count)]
    model.tensors = {name: tensor for file in parts for name, tensor in file.tensors.items()}
    for number, file in enumerate(parts):
        assert file.keys["split.no"] == ("u16", number)
        assert file.keys["split.count"] == ("u16", count)
        assert file.keys["split.tensors.count"] == ("i32", len(model.tensors))
    assert sum(len(file.tensors) for file in parts) == len(model.tensors)
    model.keys = {key: value for key, value in model.keys.items() if not key.startswith("split.")}
    return model


def edit_keys(mnt, keys=(), remove=()):
    """Rewrites `__metadata__.json` as a script would, in Python's spelling."""
    path = mnt / "__metadata__.json"
    shown = json.loads(path.read_bytes()) | dict(keys)
    path.write_text(json.dumps({key: shown[key] for key in shown if key not in remove}, indent=1))


def sample():
    """Every type of key, with values that JSON has trouble with, and sizes that need padding."""
    keys = {"general.architecture": ("string", "test"), "general.name": ("string", 'é\n"x"')}
    for kind in TYPES:
        if kind[0] in "ui":
            bits = int(kind[1:]) - (kind[0] == "i")
            ends = [-(1 << bits) if kind[0] == "i" else 0, (1 << bits) - 1]
            keys |= {f"one.{kind}": (kind, ends[1]), f"many.{kind}": (kind, ends)}
    reals = [0.1, -0.0, 3.0, 1e-45, 3.4e38, math.inf, -math.inf, math.nan]
    texts = ["", "a\0b", b"\xff\xfe", "\U0001f600\\\x1b", "NaN"]
    keys |= {
        "one.f32": ("f32", 1e-5),
        "one.f64": ("f64", 0.1),
        "one.nan": ("f32", math.nan),
        "one.bool": ("bool", True),
        "one.nul": ("string", "a\0b"),
        "one.latin": ("string", b"caf\xe9"),
        "one.tensor": ("string", "norm"),
        "many.f32": ("f32", [*reals, b"\1\0\xc0\xff"]),
        "many.f64": ("f64", [*reals, 5e-324, 1e300]),
        "many.bool": ("bool", [True, False, b"\2"]),
        "many.string": ("string", texts),
        "none.u8": ("u8", []),
    }
    tensors = {
        "w.q8": noise("Q8_0", [3, 64]),
        "norm": Tensor.weights([5]),
        "w.k": noise("Q4_K", [2, 256]),
        "w.iq": noise("IQ2_XXS", [1, 2, 1, 256]),
        "half": noise("F16", [3, 3]),
    }
    return Gguf(keys, tensors)


def language_model(layers=3, architecture="llama"):
    """It has the keys and the shapes of one, but not all the tensors."""
    settings = {
        "block_count": layers,
        "embedding_length": 32,
        "feed_forward_length": [64 + 32 * (layer % 2) for layer in range(layers)],
        "attention.head_count": 4,
        "attention.head_count_kv": 2,
    }
    keys = {"general.architecture": ("string", architecture)}
    keys |= {f"{architecture}.{name}": ("u32", value) for name, value in settings.items()}
    keys |= {
        "tokenizer.ggml.model": ("string", "llama"),
        "tokenizer.ggml.tokens": ("string", list("abcd")),
        "tokenizer.ggml.scores": ("f32", [0.0, -1.0, -2.0, -3.5]),
        "tokenizer.ggml.eos_token_id": ("u32", 3),
    }
    tensors = {"token_embd.weight": noise("Q8_0", [4, 32])}
    for layer, inner in enumerate(settings["feed_forward_length"]):
        tensors[f"blk.{layer}.attn_norm.weight"] = Tensor.weights([32], layer)
        tensors[f"blk.{layer}.attn_k.weight"] = noise("Q4_0", [16, 32], layer)
        tensors[f"blk.{layer}.ffn_down.weight"] = noise("Q8_0", [32, inner], layer)
    tensors["output_norm.weight"] = Tensor.weights([32])
    tensors["output.weight"] = noise("Q8_0", [4, 32], 1)
    return Gguf(keys, tensors)
