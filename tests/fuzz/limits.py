"""Prints the time and peak memory of `stfs check` and of a mount, on inputs at the size limit.

usage: python3 tests/fuzz/limits.py STFS [CASE...]
"""

import itertools
import os
import string
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LIMIT = 100_000_000
EMPTY = '{"dtype":"U8","shape":[0],"data_offsets":[0,0]}'


def short_names():
    for length in itertools.count(1):
        yield from map(
            "".join, itertools.product(string.ascii_letters + "0123456789", repeat=length)
        )


def fill(path, head, items, tail, *, is_header=True):
    """Writes as many `items` as fit, piece by piece: a child's peak memory includes our own."""
    room = LIMIT - len(head) - len(tail)
    with path.open("w") as file:
        file.buffer.write(struct.pack("<Q", LIMIT) if is_header else b"")
        file.write(head)
        separator = ""
        for item in items:
            if len(item) + 1 > room:
                break
            room -= file.write(separator + item)
            separator = ","
        file.write(tail + " " * room)


def tensors(path):
    fill(path, "{", (f'"{name}":{EMPTY}' for name in short_names()), "}")


def metadata(path):
    fill(path, '{"__metadata__":{', (f'"{name}":""' for name in short_names()), "}}")


def ties(path):
    items = (f'"{name}":"_"' for name in short_names())
    fill(path, f'{{"_":{EMPTY},"__metadata__":{{', items, "}}")


def shape(path):
    ones = itertools.repeat(",".join("1" * 1000))
    fill(path, '{"w":{"dtype":"U8","data_offsets":[0,0],"shape":[0,', ones, "]}}")


def extra(path):
    fill(path, f'{{"w":{EMPTY[:-1]},"extra":[', itertools.repeat(",".join("1" * 1000)), "]}}")


def dots(path):
    fill(path, "{", (f'"{name}{".a" * 100}":{EMPTY}' for name in short_names()), "}")


def index(path):
    """Its shard is missing, so a mount is refused once all is read."""
    fill(path, '{"weight_map":{', (f'"{n}":"s"' for n in short_names()), "}}", is_header=False)


CASES = {case.__name__: case for case in (tensors, metadata, ties, shape, extra, dots, index)}


def measure(command, mountpoint=None):
    """Until the command ends, or its mount is up."""
    started = time.monotonic()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while not os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        if mountpoint and os.path.ismount(mountpoint):
            break
        time.sleep(0.01)
    seconds = time.monotonic() - started
    if mountpoint and os.path.ismount(mountpoint):
        subprocess.run(["fusermount3", "-u", mountpoint], check=True)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    cpu, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6
    return f"{seconds:4.1f} s (CPU {cpu:4.1f} s) {megabytes:4.0f} MB, exit {child.returncode}"


def main(stfs, *cases):
    with tempfile.TemporaryDirectory() as folder:
        source, mountpoint = Path(folder, "source"), Path(folder, "mnt")
        mountpoint.mkdir()
        for case in cases or CASES:
            CASES[case](source)
            options = ["-o", "tree"] if case == "dots" else []
            check = measure([stfs, "check", source])
            mount = measure([stfs, source, mountpoint, "-f", *options], mountpoint)
            print(f"{case:9} check {check}   mount {mount}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
