"""Writes the first inputs of a harness, which the function of its name yields.

usage: python3 tests/fuzz/seeds.py HARNESS FOLDER
"""

import json
import struct
import sys
from pathlib import Path


def header():
    first = {"dtype": "F32", "shape": [2, 2], "data_offsets": [0, 16]}
    second = {"dtype": "F4", "shape": [32], "data_offsets": [16, 32]}
    documents = [
        {"__metadata__": {"format": "pt", "tie": "a"}, "a": first, "b": second},
        {"é\n\U0001f600": first | {"extra": [1.5e10, {"x": None}, True]}, "__metadata__": None},
        {"a": [{"BF16": None}, [8], [0, 16]], "b": second | {"dtype": "NEW"}},
        {"__metadata__": {"epoch": -3, "list": []}, "a": first, "same": first},
    ]
    for document in documents:
        text = json.dumps(document, ensure_ascii=len(document) == 2).encode()
        yield text
        yield b"\xef\xbb\xbf" + text + b"\0 "
        yield struct.pack("<Q", len(text)) + text + bytes(32)


def index():
    listed = {"b.weight": "1.safetensors", "a.é": "2.safetensors", "c": "1.safetensors"}
    for totals in ({"total_size": 64, "total_parameters": 16.0}, {"total_size": "64"}, None):
        document = {"metadata": totals, "weight_map": listed, "other": [1e3, False]}
        yield json.dumps(document, indent=2, sort_keys=True).encode()
        yield b"\xef\xbb\xbf" + json.dumps(document, ensure_ascii=False).encode()
    yield b'{"weight_map": {\n<<<<<<< HEAD\n}}'


if __name__ == "__main__":
    harness, folder = sys.argv[1:]
    for number, seed in enumerate(globals()[harness]()):
        Path(folder, f"seed-{number}").write_bytes(seed)
