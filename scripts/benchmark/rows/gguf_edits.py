"""A new chat template for a large GGUF file."""

import os
import struct
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ..bench import Bench
from ..cache import warm
from ..content import GIB, MIB, digest, expect, read_range
from ..figures import Figure, speed
from ..inputs import COLUMNS, LAYER_BYTES, ROW_BYTES, random_bytes
from ..mounts import loop_mount
from ..process import Sample, Skipped, run

KEY = "tokenizer.chat_template"
TOKENS, MERGES = 151_936, 151_387  # as in Qwen's vocabulary
SCRIPT = "`gguf-new-metadata`"
U32, I32, STRING, LIST, BF16 = 4, 5, 8, 9, 30


def template(number: int) -> str:
    return "{% for message in messages %}{{ message.content }}{% endfor %}" * (40 + number)


def string(text: str) -> bytes:
    return struct.pack("<Q", len(text.encode())) + text.encode()


def strings(texts: list[str]) -> bytes:
    return struct.pack("<IIQ", LIST, STRING, len(texts)) + b"".join(map(string, texts))


def write_gguf(path: Path, tensors: int) -> None:
    keys = {
        "general.architecture": struct.pack("<I", STRING) + string("llama"),
        "llama.block_count": struct.pack("<II", U32, tensors),
        "tokenizer.ggml.tokens": strings([f"Ġt{number:x}" for number in range(TOKENS)]),
        "tokenizer.ggml.token_type": struct.pack(
            f"<IIQ{TOKENS}i", LIST, I32, TOKENS, *[1] * TOKENS
        ),
        "tokenizer.ggml.merges": strings([f"Ġ t{number:x}" for number in range(MERGES)]),
        KEY: struct.pack("<I", STRING) + string(template(-9)),
    }
    header = b"GGUF" + struct.pack("<IQQ", 3, tensors, len(keys))
    header += b"".join(string(key) + value for key, value in keys.items())
    for number in range(tensors):
        record = (2, COLUMNS, LAYER_BYTES // ROW_BYTES, BF16, number * LAYER_BYTES)
        header += string(f"blk.{number}.ffn_up.weight") + struct.pack("<IQQIQ", *record)
    with path.open("wb") as file:
        file.write(header + bytes(-len(header) % 32))
        for number in range(tensors):
            file.write(random_bytes(LAYER_BYTES, number))


def contents(model: Path, size: int, text: str) -> int:
    """A digest of the `size` bytes of tensors, in a file that must have this template."""
    start = model.stat().st_size - size
    header = b"".join(read_range(model, 0, start))
    expect(string(KEY) + struct.pack("<I", STRING) + string(text) in header, "the template is new")
    return digest(read_range(model, start, size))


def race(bench: Bench, source: Path, size: int, measure: str, *options: str) -> Figure:
    model, output = bench.scratch / "model.gguf", bench.scratch / "output.gguf"
    run("cp", "--reflink=never", source, model)

    def set_template(text: str) -> Sample:
        warm(model)
        done = run(bench.stfs, "meta", model, f"{KEY}={text}", "--commit", *options)
        return Sample(done.seconds, done.peak_bytes)

    def stfs(number: int) -> Sample:
        inode = model.stat().st_ino
        sample = set_template(template(number))
        expect(not options or model.stat().st_ino == inode, "the commit is made in place")
        return replace(sample, result=number or contents(model, size, template(0)))

    def script(number: int) -> Sample:
        warm(model)
        program = ["env", f"PYTHONPATH={os.environ['LLAMA']}/python", sys.executable, "-m"]
        arguments = ["--force", "--chat-template", template(number), model, output]
        done = run(*program, "gguf.scripts.gguf_new_metadata", *arguments)
        result = number or contents(output, size, template(0))
        output.unlink()
        return Sample(done.seconds, done.peak_bytes, result)

    if options:
        set_template(template(-1))
    series = bench.race({"stfs": stfs, SCRIPT: script}, slow={SCRIPT})
    model.unlink()
    return speed(measure, series["stfs"], series[SCRIPT], 100)


def chat_template(bench: Bench) -> Iterator[Figure]:
    """Give a 4 GiB GGUF with 151,936 tokens a longer chat template, with `stfs meta --commit`. In
    place, one ordinary commit comes first and is not timed, which gives the header room. XFS is a
    loop image (needs root). gguf-py's script writes a copy, and does not sync it."""
    tensors = bench.inputs.count(4 * GIB // LAYER_BYTES)
    folder = bench.inputs.cached("template", lambda at: write_gguf(at / "model.gguf", tensors))
    source, size = folder / "model.gguf", tensors * LAYER_BYTES
    yield race(bench, source, size, "in place", "-o", "inplace")
    try:
        with loop_mount(bench.scratch, "xfs", 2 * size + 1024 * MIB) as inside:
            figure = race(replace(bench, scratch=inside), source, size, "xfs")
        yield figure
    except Skipped as reason:
        yield Figure(f"xfs: {reason}", verdict="skipped")
