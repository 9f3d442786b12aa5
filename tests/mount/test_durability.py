"""Synchronous writes, waits that a signal must end, and edits on a disk that went read-only."""

import contextlib
import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from support import files, reference
from support.models import KIB, MIB, Model, Tensor
from support.processes import wait_until

# Only root may trace a process that is not its child, or mount a tmpfs.
pytestmark = pytest.mark.root

PATIENCE_SECONDS = 10


@pytest.fixture
def model():
    return Model(
        {
            "large": Tensor.random("U8", [4 * MIB]),
            "small": Tensor.random("U8", [64 * KIB]),
            "spare": Tensor.random("F32", [4]),
        }
    )


@contextlib.contextmanager
def traced(mnt, *expressions):
    """Runs strace on the daemon's threads, and yields the path of the trace."""
    trace, messages = mnt.stfs.root / "trace", mnt.stfs.root / "strace.log"
    command = ["strace", "-f", "-y", "-o", trace, "-p", str(mnt.daemon.pid)]
    for expression in expressions:
        command += ["-e", expression]
    with messages.open("w") as log, subprocess.Popen(command, stderr=log) as tracer:
        try:
            attached = wait_until(lambda: "attached" in messages.read_text(), PATIENCE_SECONDS)
            assert attached, messages.read_text()
            yield trace
        finally:
            tracer.terminate()


def stage_files(source):
    paths = files.stage_of(source).rglob("*")
    return {str(path): path.read_bytes() for path in paths if path.is_file()}


SYNCHRONOUS = {
    "O_SYNC": (os.O_SYNC, 0),
    "O_DSYNC": (os.O_DSYNC, 0),
    "RWF_DSYNC": (0, os.RWF_DSYNC),
}


@pytest.mark.parametrize("way", SYNCHRONOUS)
@pytest.mark.parametrize("name", ["small", "large"])
def test_a_synchronous_write_syncs_the_stage(mnt, source, name, way):
    open_flags, write_flags = SYNCHRONOUS[way]
    with open(os.open(mnt / f"{name}.bin", os.O_WRONLY | open_flags), "wb") as file:
        # The first write makes the stage, which syncs files for reasons of its own.
        os.pwritev(file.fileno(), [b"first"], 0, write_flags)
        before = stage_files(source)
        with traced(mnt, "trace=fsync,fdatasync") as trace:
            os.pwritev(file.fileno(), [b"second"], 32 * KIB, write_flags)
        after = stage_files(source)
    changed = {path for path in after if after[path] != before.get(path)}
    assert any(b"second" in after[path] for path in changed)
    assert changed <= set(re.findall(r"sync\(\d+<([^>]*)>", trace.read_text()))


@pytest.mark.parametrize(
    "script",
    [
        "printf edit | dd of=small.bin conv=notrunc status=none",
        "exec 3<>small.bin; printf edit >&3; env true",
        "seq 4 > .as/txt/spare.txt",
    ],
)
def test_a_close_reads_no_table_of_descriptors(mnt, source, script):
    """On some kernels, that deadlocks a process whose execve closes the file."""
    with traced(mnt, "trace=%file") as trace:
        mnt.sh(script)
    calls = trace.read_text()
    assert files.stage_of(source).name in calls
    assert re.findall(r"/proc/\d+/(?:task/\d+/)?fd", calls) == []


@contextlib.contextmanager
def commit_held_up(mnt):
    """A commit stands at its first rename for as long as the block runs, and then succeeds."""
    with contextlib.ExitStack() as later:
        with traced(mnt, "trace=/^rename", "inject=/^rename:delay_enter=600s") as trace:
            command = [mnt.stfs.executable, "commit", mnt]
            commit = later.enter_context(subprocess.Popen(command, env=mnt.stfs.environment))
            assert wait_until(lambda: "rename" in trace.read_text(), PATIENCE_SECONDS)
            yield
        assert commit.wait() == 0


def waits_for_the_daemon(mnt, process):
    """Whether the daemon has taken a request of the process, and has not answered it."""

    def state():
        folder = Path(f"/proc/{process.pid}")
        switches = re.findall(r"ctxt_switches:.*", (folder / "status").read_text())
        return (folder / "wchan").read_text(), switches

    before = state()
    # The kernel drops a request that is still in its queue. These are behind it in that queue.
    for _ in range(20):
        os.statvfs(mnt)
    return before[0] == "request_wait_answer" and state() == before


EDITS = {
    "write": ["cp", "small.bin", "spare.bin"],
    "create": ["touch", "new.bin"],
    "remove": ["rm", "spare.bin"],
    "rename": ["mv", "spare.bin", "moved.bin"],
}


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT], ids=["SIGKILL", "SIGINT"])
@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_that_waits_for_a_commit_can_be_killed(mnt, model, source, edit, number):
    files.write_at(mnt / "small.bin", 0, b"edit")
    model.patch("small", 0, b"edit")
    with contextlib.ExitStack() as later, commit_held_up(mnt):
        # Background jobs ignore SIGINT.
        command = ["env", "--default-signal=INT", f"--chdir={mnt.path}", *EDITS[edit]]
        editor = later.enter_context(subprocess.Popen(command))
        assert wait_until(lambda: waits_for_the_daemon(mnt, editor), PATIENCE_SECONDS)
        editor.send_signal(number)
        ended = wait_until(lambda: editor.poll() is not None, PATIENCE_SECONDS)
        assert ended, "the signal did not end the process while the commit ran"
    assert editor.returncode == -number
    assert mnt.read() == model
    mnt.umount()
    assert reference.load(source) == model


@pytest.fixture
def stranded(stfs, folder, model):
    """A source with staged edits on a disk that is now read-only. `model` gets the edits."""
    stfs.sh('mount -t tmpfs -o size=16m tmpfs "$1"', folder)
    source = model.write(folder / "model.safetensors")
    mnt = stfs.mount(source)
    mnt.sh("""
        printf edit | dd of=large.bin conv=notrunc,fsync status=none
        mv small.bin moved.bin; mv small.json moved.json
        rm spare.*
    """)
    assert mnt.problems() == []
    mnt.crash()
    stfs.sh('mount -o remount,ro "$1"', folder)
    model.patch("large", 0, b"edit")
    model.rename("small", "moved")
    del model["spare"]
    return source


def test_edits_on_a_read_only_disk_can_be_listed(stfs, stranded):
    result = stfs.run("status", "--json", stranded, code=5)
    assert result.stdout, result.output
    expected = {
        "modified": ["large"],
        "removed": ["spare"],
        "renamed": [{"from": "small", "to": "moved"}],
    }
    assert json.loads(result.stdout).items() >= expected.items()


def test_edits_on_a_read_only_disk_can_be_saved_elsewhere(stfs, stranded, model, tmp_path):
    output = tmp_path / "rescued.safetensors"
    stfs.run("commit", stranded, "-o", f"output={output}")
    assert reference.load(output) == model


def test_a_commit_to_a_read_only_disk_says_how_to_save_elsewhere(stfs, stranded):
    assert "output=" in stfs.run("commit", stranded, code=5).output
