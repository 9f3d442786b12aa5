"""Resumes a recorded stage, and describes what a user then finds."""

import hashlib
import json
import os
from pathlib import Path

from stages import frozen
from support import reference


def mount_copy(stfs, recording, folder: Path):
    frozen.thaw(recording["files"], folder, recording["restarted"])
    return mount(stfs, recording["mount"], folder)


def mount(stfs, how, folder: Path):
    options = [option.replace("output=", f"output={folder}/") for option in how["options"]]
    return stfs.mount(folder / how["source"], *options)


def brief(data: bytes):
    """Short text stands for itself, so that a difference can be read."""
    if len(data) < 200 and data.isascii() and data.decode().replace("\n", "").isprintable():
        return data.decode()
    return f"{len(data)} bytes, {hashlib.sha256(data).hexdigest()[:16]}"


def status(mnt):
    """`status --json` as format 1's release had it, without the order and the wording."""
    found = mnt.status()
    return {
        **{key: sorted(found[key]) for key in ("added", "removed", "modified", "scratch")},
        "renamed": sorted(f"{pair['from']} -> {pair['to']}" for pair in found["renamed"]),
        "metadata_changed": found["metadata_changed"],
        "problems": sorted({problem["path"] for problem in found["problems"]}),
    }


def directory(mnt):
    """Every path of the mount, with the files that were written below the unlisted `.as`."""
    found = status(mnt)
    written = [path for path in found["problems"] + found["scratch"] if path.startswith(".as/")]
    paths = [*mnt.path.rglob("*"), *(mnt / path for path in written)]
    return {str(path.relative_to(mnt.path)): _describe(path) for path in sorted(paths)}


def _describe(path: Path):
    if path.is_symlink():
        return f"-> {os.readlink(path)}"
    if path.is_dir():
        return "folder"
    if not path.exists():
        return "out of reach"
    return f"{path.stat().st_mode & 0o777:o} {brief(path.read_bytes())}"


def mend(mnt, verb, path):
    """One of the two ways in which a user gets rid of a problem."""
    {"touch": os.utime, "rm": os.unlink}[verb](mnt / path)


def saved(folder: Path):
    """What lies in `folder` after the unmount: models, indexes and rescued scratch files."""
    found = {}
    for path in sorted(folder.rglob("*")):
        name = str(path.relative_to(folder))
        if path.is_symlink():
            found[name] = f"-> {os.readlink(path)}"
        elif path.suffix == ".safetensors" and path.is_file():
            model = reference.load(path)
            found[f"{name}: __metadata__"] = json.dumps(model.metadata, sort_keys=True)
            for key, tensor in sorted(model.tensors.items()):
                found[f"{name}: {key}"] = f"{tensor.dtype} {tensor.shape} {brief(tensor.data)}"
        elif path.is_file():
            found[name] = brief(path.read_bytes())
    return found
