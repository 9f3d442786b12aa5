"""Renaming and removing: pairs, single files of a pair, and folders."""

import os
from dataclasses import replace

from stateful.plan import Plan
from stateful.session import NAMES
from stateful.slots import BIN, JSON, Link
from stateful.table import operation


def can_rename(s, old, new, ending):
    """A symlink that moves to another folder keeps its text if it has no file to follow."""
    file = s.draft.files[ending].get(old)
    if isinstance(file, Link) and s.tree:
        return file.target in s.draft.files[ending] and file.target not in (old, new)
    return file is not None and old != new


def rename(s, old, new, ending):
    s.note("mv", s.relative(old, ending), s.relative(new, ending))
    s.draft.rename(old, new, ending)
    os.rename(s.path(old, ending), s.new_path(new, ending))


@operation(10, among_writers=True)
def rename_pair(s):
    old = s.pick(s.draft.bins)
    new = s.pick(NAMES if s.chance(0.4) else set(NAMES) - s.draft.bins.keys())
    s.need(can_rename(s, old, new, BIN))
    for ending in s.random.sample([BIN, JSON], 2):
        if can_rename(s, old, new, ending):
            rename(s, old, new, ending)


@operation(5, atomic=True)
def rename_one_file(s):
    ending = s.random.choice([BIN, BIN, JSON])
    old, new = s.pick(s.draft.files[ending]), s.pick(NAMES)
    s.need(can_rename(s, old, new, ending) and s.path(new, ending).parent.exists())
    rename(s, old, new, ending)


@operation(2, atomic=True, among_writers=True)
def rename_folder(s):
    s.need(s.tree and not s.draft.inputs and not s.draft.has_dangling_link())
    old, new = s.random.sample(["a", "b", "c", "e", "h", "n"], 2)
    moving = [(n, e) for e in (BIN, JSON) for n in s.draft.files[e] if n.startswith(f"{old}.")]
    s.need(moving and not (s.mnt / new).exists())
    # A tie that was only typed keeps its name, and gets its symlink unless a file comes there.
    linked = s.draft.copy()
    for name, _ in moving:
        linked.link_typed_ties(name)
    typed = {name: file for name, file in linked.bins.items() if file is not s.draft.bins.get(name)}
    for name, ending in moving:
        new_name = new + name.removeprefix(old)
        s.draft.files[ending][new_name] = s.draft.move_out(name, new_name, ending)
    for name, link in typed.items():
        if not (name.startswith(f"{new}.") and name in s.draft.bins):
            s.draft.bins[name] = replace(link, target=new + link.target.removeprefix(old))
    s.note("mv", old, new)
    os.rename(s.mnt / old, s.mnt / new)


@operation(2, among_writers=True)
def remove_pair(s):
    name = s.pick(s.draft.bins)
    s.remove(name, BIN)
    if name in s.draft.sidecars:
        s.remove(name, JSON)


@operation(2, atomic=True)
def remove_one_file(s):
    ending = s.random.choice([BIN, JSON])
    s.remove(s.pick(s.draft.files[ending]), ending)


@operation(10)
def remove_what_blocks(s):
    """Without this, problems would pile up, and hardly a commit would go through."""
    culprits = [problem for problem in Plan(s.draft).problems if problem[1] in (BIN, JSON)]
    s.need(culprits)
    for name, ending in sorted(culprits):
        s.remove(name, ending)
