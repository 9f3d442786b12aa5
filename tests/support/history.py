"""Reading a mount's steps, and everything that undoing one must give back."""

import json
import os
from pathlib import Path


def log(stfs, target, *arguments):
    return json.loads(stfs.run("log", "--json", target, *arguments).stdout)


def steps(mnt):
    return log(mnt.stfs, mnt)["steps"]


def programs(mnt):
    return [step["program"] for step in steps(mnt)]


def listing(root):
    """`{path: bytes, a symlink's text, or None for a folder}` for all that `root` lists."""
    found = {}
    for path in Path(root).rglob("*"):
        name = str(path.relative_to(root))
        if path.is_symlink():
            found[name] = os.readlink(path)
        else:
            found[name] = None if path.is_dir() else path.read_bytes()
    return found


def state(mnt):
    """The directory and the status. Asking for the status also ends a step."""
    status = mnt.status()
    return listing(mnt), {
        key: sorted(value, key=str) if isinstance(value, list) else value
        for key, value in status.items()
    }
