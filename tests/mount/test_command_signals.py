"""Interrupting a command, and stopping a daemon."""

import json
import os
import shutil
import signal
import struct
import subprocess
from pathlib import Path

import pytest

from support import reference
from support.processes import is_mounted, wait_until

GIB = 1 << 30


@pytest.fixture
def endless(folder):
    """A sparse model that no cast gets through while a test lasts."""
    size = 2000 * GIB
    entry = {"dtype": "F32", "shape": [size // 4], "data_offsets": [0, size]}
    header = json.dumps({"w": entry}).encode()
    path = folder / "model.safetensors"
    path.write_bytes(struct.pack("<Q", len(header)) + header)
    os.truncate(path, 8 + len(header) + size)
    return path


def bytes_read(daemon):
    return int(Path(f"/proc/{daemon.pid}/io").read_text().split()[1])


def interrupt(stfs, mnt, number, *arguments):
    """Sends the signal once the daemon is at work, and returns what the command printed."""
    before = bytes_read(mnt.daemon)
    with subprocess.Popen(
        ["env", "--default-signal", stfs.executable, *arguments],
        cwd=stfs.root,
        stderr=subprocess.PIPE,
        text=True,
    ) as command:
        working = wait_until(lambda: bytes_read(mnt.daemon) > before + (1 << 20), 30)
        command.send_signal(number)
        message = command.communicate()[1]
    assert working
    assert command.returncode == -number
    return message


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=str)
def test_an_interrupted_cast_stages_nothing(stfs, endless, number):
    mnt = stfs.mount(endless)
    message = interrupt(stfs, mnt, number, "cast", mnt, "F16")
    assert ("interrupted" in message) == (number != signal.SIGKILL)
    assert mnt.status()["modified"] == []
    mnt.umount()


def sleeps(command, catching):
    """A command catches one SIGINT, while it asks. It then sleeps until the answer comes."""
    lines = Path(f"/proc/{command.pid}/status").read_text().splitlines()
    fields = dict(line.split(":", 1) for line in lines)
    catches = bool(int(fields["SigCgt"], 16) >> (signal.SIGINT - 1) & 1)
    return catches == catching and "sleeping" in fields["State"]


@pytest.mark.parametrize("name", ["commit", "umount"])
def test_an_interrupted_commit_saves_nothing(stfs, mnt, source, model, name):
    mnt.sh("rm step.*")
    mnt.daemon.send(signal.SIGSTOP)
    with subprocess.Popen(["env", "--default-signal", stfs.executable, name, mnt]) as command:
        waiting = wait_until(lambda: sleeps(command, catching=True), 30)
        command.send_signal(signal.SIGINT)
        wait_until(lambda: command.poll() is not None or sleeps(command, catching=False), 30)
        mnt.daemon.send(signal.SIGCONT)
    assert waiting
    assert command.returncode == -signal.SIGINT
    assert is_mounted(mnt.path)
    assert mnt.status()["removed"] == ["step"]
    assert reference.load(source) == model


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_sigterm_is_not_taken_for_an_abort(stfs, source, tmp_path):
    # The daemon's own wake-up signal can interrupt its look at the connection.
    tracer = ["strace", "-D", "-o", tmp_path / "trace", "-e", "inject=?poll,?ppoll:error=EINTR"]
    stfs.environment["ASAN_OPTIONS"] += ":detect_leaks=0"
    mnt = stfs.mount(source, through=tracer)
    mnt.sh("rm step.*")
    assert mnt.end_by("SIGTERM") == 0
    assert "INJECTED" in (tmp_path / "trace").read_text()
    assert "step" not in reference.load(source).tensors
