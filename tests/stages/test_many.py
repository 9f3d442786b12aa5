"""A release took more samples of a model of many shards than stfs does now. Its stages resume."""

import json
import os
from pathlib import Path

import pytest

from stages import frozen
from stages.record_many import COUNT, tensor_of
from support import files, shards


@pytest.fixture(autouse=True)
def recorded(folder):
    recording = Path(__file__).with_name("many") / "0000.json"
    frozen.thaw(json.loads(recording.read_text()), folder, restarted=True)


def test_stage_resumes_and_commits(stfs, folder):
    stfs.mount(folder).crash()
    stfs.run("commit", folder)
    names = {"renamed" if number == 7 else f"t{number}": number for number in range(COUNT)}
    assert shards.load(folder).tensors == {name: tensor_of(names[name]) for name in names}


@pytest.mark.parametrize("sample", [1, 7])
def test_each_of_its_samples_still_counts(stfs, folder, sample):
    path = folder / shards.name(1, COUNT)
    status = path.stat()
    files.write_at(path, status.st_size // 8 * sample, b"\xff")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert "has changed since" in stfs.run("commit", folder, code=5).stderr
