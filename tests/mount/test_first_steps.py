"""What `--help` and a mount on a terminal tell a new user."""

import os
import re

import pytest
from listing.reading import on_terminal

from support.processes import is_mounted


def suggestions(text):
    return re.findall(r"^  (.+?)  +(.+)$", text, re.M)


@pytest.mark.parametrize("name", ["mnt", "it's a $mount"])
def test_the_suggestions_run_as_printed(stfs, source, tmp_path, name):
    point = tmp_path / name
    point.mkdir()
    steps = suggestions(on_terminal(stfs, source, point))
    (point / "step.bin").unlink()
    shown = "".join(stfs.sh(command).stdout for command, _ in steps)
    assert {"embed.weight", "npy", "model.safetensors", "removed", "undid"} <= set(shown.split())
    assert not is_mounted(point)


@pytest.mark.parametrize(
    ("option", "purpose"),
    [("rw", "over the model"), ("output={}/out", "write the output"), ("ro", "unmount")],
)
def test_it_says_what_unmounting_will_do(stfs, source, tmp_path, option, purpose):
    shown = on_terminal(stfs, source, stfs.mountpoint(), "-o", option.format(tmp_path))
    assert purpose in suggestions(shown)[-1][1]
    assert ("stfs undo" in shown) == (option != "ro")


def test_a_script_gets_no_suggestions(stfs, source):
    assert stfs.run(source, stfs.mountpoint()).output == ""


def test_the_help_names_every_view(stfs, mnt):
    usage = stfs.run("--help").stdout
    for name in os.listdir(mnt / ".as"):
        assert re.search(rf"[/ ]{name}[/ ]", usage), name
