"""Reading folded names back, and making models whose names are what matters."""

import fcntl
import itertools
import os
import pty
import re
import struct
import subprocess
import termios

import numpy as np

from support.models import Model, Tensor


def numbers_in(braces):
    for item in braces.split(","):
        first, *rest = item.split("..")
        last, step = [*rest, 1][:2] if rest else (first, 1)
        width = len(first) if first.startswith("0") else 0
        yield from (str(n).zfill(width) for n in range(int(first), int(last) + 1, int(step)))


def unfold(text):
    pieces = re.split(r"\{([\d.,]+)\}", text)
    choices = [list(numbers_in(piece)) if i % 2 else [piece] for i, piece in enumerate(pieces)]
    return ["".join(choice) for choice in itertools.product(*choices)]


def table(text):
    """The cells of each row, without the heading."""
    return [re.split(" {2,}", line) for line in text.splitlines()[1:]]


def lines(text):
    return re.sub(" +", " ", text).splitlines()


def floats(values, dtype="F32"):
    array = np.asarray(values, {"F32": "<f4", "F16": "<f2"}[dtype])
    return Tensor(dtype, list(array.shape), array.tobytes())


def layered(layers):
    """Every tensor has values of its own."""
    shapes = {"embed.weight": (10, 4)}
    for layer in range(layers):
        shapes[f"model.layers.{layer}.mlp.up.weight"] = (8, 4)
        shapes[f"model.layers.{layer}.norm.weight"] = (4,)
    generator = np.random.default_rng(0)
    return Model({name: floats(generator.normal(size=shape)) for name, shape in shapes.items()})


def on_terminal(stfs, *arguments, columns=0, **variables):
    """What a command shows there. It must fit into the terminal's buffer.

    One that tells its number of columns gets the notices too.
    """
    ours, theirs = pty.openpty()
    try:
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 0, columns, 0, 0))
        subprocess.run(
            [stfs.executable, *arguments],
            stdout=theirs,
            stderr=theirs if columns else None,
            env=stfs.environment | {"TERM": "xterm", "NO_COLOR": "1"} | variables,
        )
        os.write(theirs, b"\0")
        shown = b""
        while not shown.endswith(b"\0"):
            shown += os.read(ours, 65536)
        return shown[:-1].decode().replace("\r\n", "\n")
    finally:
        os.close(ours)
        os.close(theirs)
