"""Writing the files of a tensor."""

import os
from dataclasses import replace

from stateful.session import NAMES
from stateful.slots import BIN, BROKEN, JSON, Data, Sidecar, Spec
from stateful.table import operation
from support import files
from support.layout import entry_text
from support.models import byte_size


def pick_writable(s):
    """A `.bin` to open, which may be a tie, and the name of the file that it reaches."""
    reached = {name: s.draft.follow(name) for name in s.draft.bins}
    name = s.pick([n for n, to in reached.items() if to and not s.draft.bins[to].half_written])
    return name, reached[name]


def set_content(s, name, content, **changes):
    s.draft.bins[name] = replace(s.draft.bins[name], content=content, edited=True, **changes)


def write_sidecar(s, name, spec, by_rename):
    old = s.draft.sidecars.get(name)
    s.draft.put(name, JSON, Sidecar(spec, old.origin if old and not by_rename else None))
    s.write(name, JSON, (entry_text(*spec) if spec else BROKEN).encode(), by_rename)


@operation(8, among_writers=True)
def overwrite(s):
    name, reached = pick_writable(s)
    old = s.draft.bins[reached].content
    s.need(old)
    offset = s.random.randrange(len(old))
    patch = s.data(min(len(old) - offset, s.random.choice([1, 100, 5000])))
    set_content(s, reached, old[:offset] + patch + old[offset + len(patch) :])
    s.note("write", len(patch), "bytes at", offset, "of", s.relative(name, BIN))
    files.write_at(s.path(name, BIN), offset, patch)


@operation(2, among_writers=True)
def truncate(s):
    name, reached = pick_writable(s)
    old = s.draft.bins[reached].content
    s.need(old)
    cut = s.random.randrange(len(old))
    for size in [cut, len(old)] if s.chance(0.8) else [cut]:
        set_content(s, reached, old[:cut].ljust(size, b"\0"))
        s.note("truncate -s", size, s.relative(name, BIN))
        os.truncate(s.path(name, BIN), size)


@operation(3, among_writers=True)
def rewrite(s):
    name = s.pick(s.draft.having(Data))
    content = s.data(len(s.draft.bins[name].content))
    by_rename = s.chance(0.5)
    if by_rename:
        s.draft.put(name, BIN, Data(content))
    else:
        set_content(s, name, content, half_written=False)
    s.write(name, BIN, content, by_rename)


@operation(4)
def add(s):
    name = s.pick(set(NAMES) - s.draft.bins.keys())
    spec = Spec(s.random.choice(["F32", "BF16"]), s.random.choice([[3], [2, 3], [1100]]))
    s.draft.put(name, BIN, Data(s.data(byte_size(*spec))))
    s.write(name, BIN, s.draft.bins[name].content)
    if s.chance(0.9):
        write_sidecar(s, name, spec, by_rename=True)


@operation(4, among_writers=True)
def edit_sidecar(s):
    name = s.pick(s.draft.having(Data))
    size = len(s.draft.bins[name].content)
    fitting = [Spec("F32", [size // 4]), Spec("F16", [1, size // 2]), Spec("I32", [size // 4])]
    spec = None if s.chance(0.1) else s.random.choice(fitting)
    in_place = isinstance(s.draft.sidecars.get(name), Sidecar) and s.chance(0.5)
    write_sidecar(s, name, spec, by_rename=not in_place)
