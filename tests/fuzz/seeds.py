"""Writes the first inputs of a harness, which the function of its name yields.

usage: python3 tests/fuzz/seeds.py HARNESS FOLDER
"""

import io
import json
import struct
import sys
import zipfile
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
    listed = {"b.weight": "1.safetensors", "a.é": "2.safetensors", "c": "sub/1.safetensors"}
    for totals in ({"total_size": 64, "total_parameters": 16.0}, {"total_size": "64"}, None):
        document = {"metadata": totals, "weight_map": listed, "other": [1e3, False]}
        yield json.dumps(document, indent=2, sort_keys=True).encode()
        yield b"\xef\xbb\xbf" + json.dumps(document, ensure_ascii=False).encode()
    yield b'{"weight_map": {\n<<<<<<< HEAD\n}}'


def _call(name, arguments):
    return b"ctorch._utils\n_rebuild_%b\n(%btR" % (name, arguments)


def _arrays():
    dtype = b"cnumpy\ndtype\nU\2%b\x89\x88\x87R(K\3U\1%bNNNtb"
    shape = b"K\2K\3\x86"
    start = b"cnumpy.core.multiarray\n_reconstruct\nNR(K\1" + shape
    text = bytes(range(122, 134)).decode("latin1").encode()
    encoded = b"c_codecs\nencode\n\x8c%c%bU\6latin1\x86R" % (len(text), text)
    yield start + dtype % (b"f2", b">") + b"\x88" + encoded + b"tb"
    yield start + dtype % (b"u1", b"|") + b"\x89U\6abcdeftb"
    buffer = b"cnumpy._core.numeric\n_frombuffer\n(C\6abcdef" + dtype % (b"i1", b"|") + shape
    yield buffer + b"U\1KK\1K\0\x86tR"
    yield _call(b"xla_tensor", buffer + b"U\1FtRctorch\nint8\n")


def _objects(tensor):
    one = b"}U\1w" + tensor + b"s"
    unsaved = b"U\x1b_non_persistent_buffers_setc__builtin__\nset\n]U\1wa\x85R"
    module = b"cm\nNet\n)\x81}(U\x0b_parameters%bU\x08_buffers%bU\x08_modules%b%bub"
    child = module % (one, one, b"}", unsaved)
    yield module % (b"}", one, b"}U\1c" + child + b"s", b"U\1x" + tensor)
    yield b"cm\nBag\n)\x81U\1k" + tensor + b"s" + one + b"b"
    yield b"cm\nRow\n)\x81" + tensor + b"a"
    yield b"ccopy_reg\n_reconstructor\ncm\nBag\nN" + one + b"\x87R"


def _checkpoint_pickles():
    storage = b"(U\7storagectorch\n%bStorage\nU\0010U\3cpuK\x40%btQ"
    view = b"K\1K\2K\3\x86K\1K\4\x86\x89N"
    flags = b"}(U\3neg\x88U\4conj\x88u"
    plain = _call(b"tensor_v2", storage % (b"Float", b"N") + view)
    tensors = [
        plain,
        _call(b"tensor_v2", storage % (b"ComplexFloat", b"U\0011K\2K\x20\x87") + view + flags),
        _call(b"tensor_v3", storage % (b"Byte", b"") + view + b"ctorch\nfloat4_e2m1fn_x2\n"),
        _call(b"parameter", plain),
        _call(b"device_tensor_from_cpu_tensor", plain + b"ctorch\nfloat32\n"),
        _call(b"sparse_tensor", plain),
        b"ctorch._tensor\n_rebuild_from_type_v2\n(ctorch._utils\n_rebuild_parameter\nN"
        + plain
        + b"\x85NtR",
        *_arrays(),
        *_objects(plain),
    ]
    for tensor in tensors:
        yield b"\x80\2}q\0(U\1a" + tensor + b"q\1U\1b](h\1h\0I7\n\x8a\1\xffeu."
        yield (
            b"\x80\4}(\x8c\x0astate_dictccollections\nOrderedDict\n)R\x94K\5" + tensor + b"s}b"
            b"U\1o\x8c\1m\x8c\1C\x93)\x81" + plain + b"bU\1p" + plain + b"2\x86u."
        )


def pickle():
    return _checkpoint_pickles()


def zip():
    for number, seed in enumerate(_checkpoint_pickles()):
        # A low limit makes zipfile write the zip64 records.
        zipfile.ZIP64_LIMIT = 8 if number % 3 else 1 << 30
        records = {"data.pkl": seed, "byteorder": b"big", "data/0": bytes(range(256))}
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w") as archive:
            for name, data in records.items():
                archive.writestr(f"a/{name}", data)
        yield file.getvalue()


def quant():
    """A config, a NUL and a model, from the samples of the makers' packages."""
    vectors = Path(__file__).parents[1] / "quant" / "vectors"
    for scheme, dense in json.loads((vectors / "dense.json").read_text()).items():
        config = json.dumps({"model_type": "gpt2", **(dense["config"] or {})}).encode()
        model = (vectors / f"{scheme}.safetensors").read_bytes()
        yield config + b"\0" + model
        if scheme.startswith(("bnb", "awq")):
            yield config + b"\0" + model.replace(b'"layer.', b' "c_fc.')


def selector():
    for text in ["-1", "::2", ":,0:64+128:", "...,0", ":,0:7@T", "None,::-3,1+5@T@..., 2:-2,"]:
        for shape in [(9, 100), (3, 0, 7), (2, 160, 4, 6)]:
            yield bytes([len(shape), *shape]) + text.encode()


if __name__ == "__main__":
    harness, folder = sys.argv[1:]
    for number, seed in enumerate(globals()[harness]()):
        Path(folder, f"seed-{number}").write_bytes(seed)
