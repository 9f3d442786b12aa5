"""Recorded stages resume as they did in the release that wrote them.

The recordings stand for stages on users' disks: if a change breaks this test, the change is wrong.
STFS_STAGES names a folder with more of them, made by record.py.
"""

import json
import os
from pathlib import Path

import pytest

from stages import frozen, resume
from support import history

KEPT = sorted(Path(__file__).with_name("recorded").glob("*.json"))
MORE = sorted(Path(os.environ["STFS_STAGES"]).iterdir()) if "STFS_STAGES" in os.environ else []
VERBS = """stfs-stage boot synced model source create edit state mkdir symlink remove rename restore
    cast assign spec switch-layout swap""".split()  # noqa: SIM905


@pytest.fixture(params=KEPT + MORE, ids=lambda path: f"{path.parent.name}/{path.stem}")
def recording(request):
    return json.loads(request.param.read_text())


def test_stage_resumes_and_commits_as_it_did(stfs, folder, recording):
    mnt = resume.mount_copy(stfs, recording, folder)
    assert resume.directory(mnt) == recording["directory"]
    assert resume.status(mnt) == recording["status"]

    # The first resume may have rewritten the stage, which must not change its meaning.
    mnt.crash()
    mnt = resume.mount(stfs, recording["mount"], folder)
    assert resume.directory(mnt) == recording["directory"]
    assert resume.status(mnt) == recording["status"]

    for verb, path in recording["mending"]:
        resume.mend(mnt, verb, path)
    if recording["saved"] is None:
        mnt.commit(code=5)
        return
    mnt.commit("-oaccept=all")
    mnt.umount()
    assert resume.saved(folder) == recording["saved"]


def test_kept_recordings_have_every_record_and_flag():
    records = [
        words for path in KEPT for words in frozen.records(json.loads(path.read_text())["files"])
    ]
    assert {words[0] for words in records} == set(VERBS)
    flags = {int(words[2]) for words in records if words[0] == "state"}
    assert [bit for bit in (1, 2, 4, 8, 16, 32) if not any(each & bit for each in flags)] == []
    models = {tuple(words[1:3]) for words in records if words[0] == "model"}
    assert models == {(on, form) for on in ("source", "output") for form in ("flat", "tree")}


def test_stage_is_one_step_that_can_be_undone(stfs, folder, recording):
    if "stfs-stage 1" not in json.dumps(recording["files"]):
        pytest.skip("later formats have a history of their own")
    mnt = resume.mount_copy(stfs, recording, folder)
    steps = history.steps(mnt)
    changes = {key: value for key, value in recording["status"].items() if key != "scratch"}
    assert len(steps) in ([1] if any(changes.values()) else [0, 1])
    if not steps:
        return
    stfs.run("undo", mnt)
    assert not any(resume.status(mnt)[key] for key in changes)
    stfs.run("redo", mnt)
    assert resume.directory(mnt) == recording["directory"]
    assert resume.status(mnt) == recording["status"]
