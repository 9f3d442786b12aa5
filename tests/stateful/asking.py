"""`stfs status --json` and `stfs log --json` without a process, which would double the cost.

It speaks to the mount's daemon as the command does; see src/control/wire.h.
"""

import json
import os
import socket
from pathlib import Path
from urllib.parse import unquote

from stages.frozen import line_of, xxh3


def address_of(mnt):
    lines = Path("/proc/self/mountinfo").read_text().splitlines()
    (words,) = (words for words in map(str.split, lines) if words[4] == str(mnt.path))
    return f"\0stfs/{os.getuid()}/{words[2]}/{xxh3(words[-2].encode()):016x}"


def ask(address, verb):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)
        connection.sendall(f"{line_of(f'request 2 {verb} json 1')}\n".encode())
        text = ""
        for line in connection.makefile():
            _, kind, word, *_ = line.split()
            if kind == "out":
                text += unquote(word)
            elif kind == "exit":
                answer = json.loads(text)
                assert int(word) == bool(answer.get("problems"))
                return answer
    raise AssertionError(f"the daemon did not answer {verb}")
