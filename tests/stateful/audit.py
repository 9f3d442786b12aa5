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


def _read(entry, root):
    if entry.is_symlink():
        target = os.path.join(os.path.dirname(entry.path), os.readlink(entry.path))
        return f"-> {os.path.relpath(target, root)}"
    content = Path(entry.path).read_bytes()
    assert entry.stat().st_size == len(content), f"{entry.path} has another size than it says"
    if entry.name.endswith(BIN):
        return content
    if content == BROKEN.encode():
        return BROKEN
    return json.loads(content) if entry.name == METADATA else Spec(**json.loads(content))


def _shown_files(root, folder):
    found = {}
    for entry in list(os.scandir(folder)):
        if entry.is_dir(follow_symlinks=False):
            found |= _shown_files(root, entry.path)
        else:
            found[entry.path.removeprefix(f"{root}/")] = _read(entry, root)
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
    root = str(session.mnt.path)
    wrong = differences(_shown_files(root, root), _expected_files(session))
    assert not wrong, "\n".join(["the directory differs", *wrong])


def check_status(session, plan: Plan):
    draft, status = session.draft, session.mnt.status()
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
    paths = {str(path.relative_to(folder)): path for path in folder.rglob("*")}
    found = {
        name: path.read_bytes()
        for name, path in paths.items()
        if ".safetensors" not in name and path.is_file()
    }
    wrong = differences(found, expected)
    assert not wrong, "\n".join([f"the companions in {folder.name} differ", *wrong])


def check(session):
    plan = Plan(session.draft)
    check_directory(session)
    check_status(session, plan)
    if session.has_folder():
        check_companions(session.mnt / ".as/model", session.draft.companions)
    if not plan.problems:
        check_model(session.mnt / ".as/model", plan.model)
