"""What makes one step, and how `stfs log` shows it."""

import os
import time

import numpy as np
import pytest

from support import files, history

PAUSE = 1.3  # A second without edits ends a step.


def test_fresh_mount_has_no_steps(stfs, mnt, source, folder):
    assert history.log(stfs, mnt) == {"steps": [], "forgotten": 0, "undone": []}
    stfs.run("log", mnt)
    assert files.names(folder) == [source.name]


@pytest.mark.parametrize(
    ("script", "program", "mentions"),
    [
        ("rm h.1.*", "rm", "h.1"),
        ("dd if=/dev/zero of=embed.bin bs=1000 count=9 conv=notrunc status=none", "dd", "embed"),
        ("sed -i 's/2, 2/4/' h.0.w.json", "sed", "h.0.w"),
        ("sed -i 's/e-0/e+0/' .as/txt/h.0.b.txt", "sed", "h.0.b"),
        ("jq '.shape = [4]' h.0.w.json > t && mv t h.0.w.json", "mv", "h.0.w"),
        ("cp h.1.b.bin h.0.b.bin", "cp", "h.0.b"),
        ("ln -s embed.bin other.bin", "ln", "other"),
        ('stfs cast "$PWD" F16 embed', "stfs", "cast"),
    ],
)
def test_each_of_these_is_one_step(stfs, mnt, script, program, mentions):
    before = history.state(mnt)
    stfs.sh(script, cwd=mnt.path)
    (step,) = history.steps(mnt)
    assert step["step"] == 1
    assert step["program"].split()[0] == program
    assert mentions in step["summary"]
    stfs.run("undo", mnt)
    assert history.state(mnt) == before


def test_saving_an_array_is_one_step(mnt):
    np.save(mnt / ".as/npy/embed.npy", np.zeros(50_000, np.float32))
    assert len(history.steps(mnt)) == 1


def test_each_process_makes_its_own_step(stfs, mnt):
    mnt.sh("rm h.1.*; mv h.0.b.bin b.bin; mv h.0.b.json b.json; truncate -s 0 embed.bin")
    assert history.programs(mnt) == ["rm", "mv", "mv", "truncate"]
    assert [step["step"] for step in history.steps(mnt)] == [1, 2, 3, 4]
    lines = stfs.run("log", mnt).stdout.splitlines()
    assert [
        word for line in lines for word in line.split()[:3] if word in ("rm", "mv", "truncate")
    ] == history.programs(mnt)


def test_threads_of_one_process_share_a_step(stfs, mnt):
    stfs.sh(
        'python3 -c "$1"',
        "import os, threading\n"
        "for name in 'h.0.w.bin', 'h.1.w.bin':\n"
        "    thread = threading.Thread(target=os.unlink, args=[name])\n"
        "    thread.start(); thread.join()",
        cwd=mnt.path,
    )
    assert len(history.steps(mnt)) == 1


@pytest.mark.parametrize("command", ["status", "log"])
def test_any_command_ends_a_step(stfs, mnt, command):
    (mnt / "h.0.w.bin").unlink()
    stfs.run(command, mnt)
    (mnt / "h.1.w.bin").unlink()
    assert len(history.steps(mnt)) == 2


@pytest.mark.slow
def test_pause_ends_a_step_unless_a_file_is_open_for_writing(mnt):
    (mnt / "h.0.w.bin").unlink()
    time.sleep(PAUSE)
    with open(mnt / "embed.bin", "r+b", buffering=0) as file:
        file.write(b"one")
        time.sleep(PAUSE)
        file.write(b"two")
    first, second = history.steps(mnt)
    assert "h.0.w" in first["summary"]
    assert "embed" in second["summary"]


@pytest.mark.parametrize(
    "script",
    [
        "cat *.bin .as/npy/* .as/model/* > /dev/null",
        "touch embed.bin; chmod 600 embed.bin",
        ": >> embed.bin",
        "echo note > notes.txt",
        'stfs cast "$PWD" F32',
        'stfs cast -n "$PWD" F16',
        'stfs discard "$PWD" embed',
        '! stfs cast "$PWD" F16 absent',
    ],
)
def test_these_are_no_step(stfs, mnt, script):
    mnt.sh("rm h.1.*")
    stfs.sh(script, cwd=mnt.path)
    assert history.programs(mnt) == ["rm"]


def test_log_lists_what_redo_would_make(stfs, mnt):
    mnt.sh("rm h.1.*; truncate -s 0 embed.bin")
    first, second = history.steps(mnt)
    stfs.run("undo", mnt)
    assert history.log(stfs, mnt) == {"steps": [first], "forgotten": 0, "undone": [second]}


@pytest.mark.parametrize("command", ["commit", "discard"])
def test_history_ends_and_numbers_start_again(stfs, mnt, command):
    mnt.sh("rm h.1.w.*; rm h.1.b.*; rm h.0.b.*")
    stfs.run("undo", mnt)
    stfs.run(command, mnt)
    assert history.log(stfs, mnt) == {"steps": [], "forgotten": 0, "undone": []}
    stfs.run("undo", mnt, code=2)
    stfs.run("redo", mnt, code=2)
    mnt.sh("rm h.0.w.*")
    assert [step["step"] for step in history.steps(mnt)] == [1]


def test_names_stay_text_in_the_log(stfs, mnt):
    os.rename(mnt / "embed.bin", mnt / 'a%1B[31m"%0A.bin')
    assert len(history.steps(mnt)) == 1
    assert "\x1b" not in stfs.run("log", mnt).stdout


def test_read_only_mount_has_no_steps(stfs, source):
    assert history.steps(stfs.mount(source, "ro")) == []
