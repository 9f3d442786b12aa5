"""Ties, as symlinks and as entries of the metadata."""

import json
import os

from stateful.session import NAMES
from stateful.slots import BIN, BROKEN, JSON, Data, Link
from stateful.table import operation
from support.layout import METADATA


def write_metadata(s, metadata):
    s.draft.metadata, s.draft.metadata_edited = metadata, True
    text = metadata if metadata == BROKEN else json.dumps(metadata)
    s.write("", METADATA, text.encode(), by_rename=s.chance(0.5))


def entries(s):
    s.need(isinstance(s.draft.metadata, dict))
    return dict(s.draft.metadata)


@operation(5, among_writers=True)
def tie(s):
    target = s.pick(s.draft.having(Data) if s.chance(0.9) else s.draft.bins)
    name = s.pick(set(NAMES) - {target})
    for ending in s.random.choice([[BIN], [BIN, JSON], [JSON, BIN]]):
        if name in s.draft.files[ending]:
            s.remove(name, ending)
        s.draft.put(name, ending, s.draft.link_to(target, ending))
        path = s.new_path(name, ending)
        text = os.path.relpath(s.path(target, ending), path.parent)
        s.note("ln -s", text, s.relative(name, ending))
        path.symlink_to(text)


@operation(3, among_writers=True)
def untie(s):
    name = s.pick([name for name in s.draft.having(Link) if s.draft.follow(name)])
    content = s.draft.bins[s.draft.follow(name)].content
    spec = s.draft.spec_of_tie(name)
    s.remove(name, BIN)
    s.draft.put(name, BIN, Data(content), spec)
    s.write(name, BIN, content)


@operation(3)
def type_tie(s):
    name, target = s.pick(set(NAMES) - set(s.draft.having(Data))), s.pick(s.draft.having(Data))
    write_metadata(s, entries(s) | {name: target})


@operation(2)
def drop_entry(s):
    metadata = entries(s)
    del metadata[s.pick(metadata)]
    write_metadata(s, metadata)


@operation(2)
def type_note(s):
    write_metadata(s, entries(s) | {"note": f"number {s.random.randrange(100)}"})


@operation(2)
def replace_metadata(s):
    write_metadata(s, s.random.choice([{}, dict(s.draft.source.metadata), BROKEN]))


@operation(10)
def mend_metadata(s):
    s.need(s.draft.metadata == BROKEN)
    write_metadata(s, dict(s.draft.source.metadata))


@operation(1, atomic=True)
def remove_metadata(s):
    s.need(s.draft.metadata is not None)
    s.draft.metadata, s.draft.metadata_edited = None, True
    s.note("rm", METADATA)
    os.unlink(s.mnt / METADATA)
