"""Edits of the other files of the model's folder, in .as/model."""

import os

from stateful.table import operation

PATHS = ["README.md", "vocab.txt", "extra/a.jinja", "extra/b.jinja", "deep/er/c.jinja"]


def path_of(s, name):
    path = s.mnt / ".as/model" / name
    s.note("mkdir -p", os.path.dirname(f".as/model/{name}"))
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


@operation(4, among_writers=True)
def write_companion(s):
    s.need(s.has_folder())
    name, data = s.pick(PATHS), s.data(s.random.choice([1, 50, 5000]))
    mode = s.pick(["ab", "wb"])
    s.draft.companions[name] = (s.draft.companions.get(name, b"") if mode == "ab" else b"") + data
    s.note(f"open .as/model/{name} as {mode}, and write {len(data)} bytes")
    with open(path_of(s, name), mode) as file:
        file.write(data)


@operation(2, among_writers=True)
def rename_companion(s):
    s.need(s.has_folder())
    old = s.pick(s.draft.companions)
    new = s.pick(set(PATHS) - {old})
    s.draft.companions[new] = s.draft.companions.pop(old)
    for descriptor in s.descriptors:
        descriptor.follow_companion(old, new)
    s.note(f"mv .as/model/{old} .as/model/{new}")
    os.rename(s.mnt / ".as/model" / old, path_of(s, new))


@operation(2, atomic=True, among_writers=True)
def remove_companion(s):
    s.need(s.has_folder())
    name = s.pick(s.draft.companions)
    del s.draft.companions[name]
    for descriptor in s.descriptors:
        descriptor.follow_companion(name, None)
    s.note(f"rm .as/model/{name}")
    os.unlink(s.mnt / ".as/model" / name)


@operation(2, atomic=True)
def discard_companion(s):
    edited, saved = s.draft.companions, s.draft.saved_companions
    name = s.pick([name for name in PATHS if edited.get(name) != saved.get(name)])
    edited.pop(name, None)
    if name in saved:
        edited[name] = saved[name]
    s.command("discard", f".as/model/{name}")
