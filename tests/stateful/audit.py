"""Compares a mount with the oracle."""

import json
import os
from pathlib import Path

from stateful.plan import Plan
from stateful.slots import BIN, BROKEN, JSON, Data, Link, Spec
from support import reference, shards
from support.layout import METADATA


def load(path: Path):
    """The model in a file or a folder, as the reference reads it."""
    if path.is_file():
        return reference.load(path)
    if (path / shards.INDEX).exists():
        return shards.load(path)
    (only,) = path.glob("*.safetensors")
    return reference.load(only)


def differences(shown, expected):
    keys = sorted(shown.keys() | expected.keys())
    pairs = ((key, shown.get(key), expected.get(key)) for key in keys)
    return [f"{key}: {a!r:.90}, expected {b!r:.90}" for key, a, b in pairs if a != b]


def _content(path):
    descriptor = os.open(path, os.O_RDONLY)
    try:
        size = os.fstat(descriptor).st_size
        content = os.read(descriptor, size + 1)
    finally:
        os.close(descriptor)
    assert size == len(content), f"{path} has another size than it says"
    return content


def _read(entry, relative):
    if entry.is_symlink():
        target = os.path.join(os.path.dirname(relative), os.readlink(entry.path))
        return f"-> {os.path.normpath(target)}"
    content = _content(entry.path)
    if entry.name.endswith(BIN):
        return content
    if content == BROKEN.encode():
        return BROKEN
    return json.loads(content) if entry.name == METADATA else Spec(**json.loads(content))


def _entries(folder, prefix=""):
    """`{relative path: entry}` for all but the folders."""
    found = {}
    for entry in list(os.scandir(folder)):
        if entry.is_dir(follow_symlinks=False):
            found |= _entries(entry.path, f"{prefix}{entry.name}/")
        else:
            found[prefix + entry.name] = entry
    return found


def _expected_files(session):
    draft = session.draft
    found = {} if draft.metadata is None else {METADATA: draft.metadata}
    for ending in (BIN, JSON):
        for name, file in draft.files[ending].items():
            if isinstance(file, Link):
                shown = f"-> {session.relative(file.target, ending)}"
            else:
                shown = file.content if isinstance(file, Data) else file.spec or BROKEN
            found[session.relative(name, ending)] = shown
    return found


def check_directory(session):
    entries = _entries(session.mnt)
    shown = {path: _read(entry, path) for path, entry in entries.items()}
    wrong = differences(shown, _expected_files(session))
    assert not wrong, "\n".join(["the directory differs", *wrong])
    # Whether a command leaves a file that it has not changed the same file, the mount may decide.
    by_inode = {entry.inode(): shown[path] for path, entry in entries.items()}
    for each in session.descriptors:
        expected = each.expected(session.draft)
        each.content = expected if each.is_writing else by_inode.get(each.file, expected)
        assert each.read() == each.content, f"the descriptor {each.number} differs"


def check_status(session, plan: Plan):
    draft, status = session.draft, session.ask("status")
    session.has_warnings = bool(status["warnings"])
    shown = {
        "problems": sorted({problem["path"] for problem in status["problems"]}),
        "renamed": sorted((pair["from"], pair["to"]) for pair in status["renamed"]),
        **{key: sorted(status[key]) for key in ("added", "removed", "modified", "scratch")},
        "metadata_changed": status["metadata_changed"],
    }
    changed = draft.metadata == BROKEN or plan.model.metadata != draft.source.metadata
    may_be_reordered = draft.metadata_edited and status["metadata_changed"]
    expected = {
        "problems": sorted(session.relative(*problem) for problem in plan.problems),
        "renamed": plan.renamed,
        "added": plan.added,
        "removed": plan.removed,
        "modified": [
            name
            for name in sorted(plan.was)
            if plan.must_be_modified(name)
            or (name in status["modified"] and plan.may_be_modified(name))
        ],
        "scratch": [],
        "metadata_changed": changed or may_be_reordered,
    }
    wrong = differences(shown, expected)
    assert not wrong, "\n".join(["the status differs", *wrong, str(status["problems"])])


def check_model(path: Path, expected):
    found = load(path)
    wrong = differences(found.tensors, expected.tensors)
    wrong += differences(found.metadata, expected.metadata)
    assert not wrong, "\n".join([f"the model in {path.name} differs", *wrong])


def check_companions(folder: Path, expected):
    entries = _entries(folder).items()
    found = {name: _content(entry.path) for name, entry in entries if ".safetensors" not in name}
    wrong = differences(found, expected)
    assert not wrong, "\n".join([f"the companions in {folder.name} differ", *wrong])


def check(session):
    plan = Plan(session.draft)
    check_directory(session)
    if not session.writers():
        check_status(session, plan)
    elif session.chance(0.6):
        return  # Looking at the whole model seals every layer, and more writes must share one.
    if session.has_folder():
        check_companions(session.mnt / ".as/model", session.draft.companions)
    if not plan.problems:
        check_model(session.mnt / ".as/model", plan.model)
