"""A copy into a file that has grown since its last record: see record_grown.py."""

import json
import os
from pathlib import Path

import pytest

from stages import frozen, record_grown, resume
from support import files, history, reference
from support.layout import entry_text
from support.models import Tensor

FOLDER = Path(os.environ.get("STFS_GROWN_STAGES", Path(__file__).with_name("grown")))
KEPT = sorted(FOLDER.glob("*.json"))


@pytest.mark.parametrize("path", KEPT, ids=lambda path: path.stem)
def test_stage_that_its_release_refused_opens_whole(stfs, folder, path):
    recording = json.loads(path.read_text())
    mnt = resume.mount_copy(stfs, recording, folder)
    assert record_grown.directory(mnt) == recording["directory"]
    flagged = [line.split(":")[0] for line in mnt.problems() if "half written" in line]
    is_reviewed = recording["open"] not in (None, "notes.txt", "new.bin")
    assert flagged == [recording["open"]] * is_reviewed

    if steps := len(history.steps(mnt)):
        stfs.run("undo", mnt, str(steps))
        assert not any(mnt.status()[key] for key in ("added", "modified", "problems"))
        stfs.run("redo", mnt, str(steps))
    mnt.crash()
    mnt = resume.mount(stfs, recording["mount"], folder)
    assert record_grown.directory(mnt) == recording["directory"]


def test_kill_before_the_size_was_ever_recorded_flags_that_file_alone(stfs, folder):
    recording = json.loads((Path(__file__).with_name("grown") / "0007.json").read_text())
    (lines,) = (entry["lines"] for entry in recording["files"].values() if "lines" in entry)
    weave = max(n for n, line in enumerate(lines) if " weave " in line)
    change = next(n for n, line in enumerate(lines) if n > weave and " change " in line)
    lines[change + 1 :] = [""]
    mnt = resume.mount_copy(stfs, recording, folder)
    assert ["half written" in line for line in mnt.problems()] == [True]
    assert mnt.status()["added"] == ["copied"]


def test_journal_has_the_size_before_the_copy(stfs, mnt, source, model):
    data = model["embed.weight"].data
    with open(mnt / "embed.weight.bin", "rb") as old, open(mnt / "new.bin", "wb", 0) as new:
        new.write(bytes(16))
        assert os.copy_file_range(old.fileno(), new.fileno(), len(data)) == len(data)
    (mnt / "new.json").write_text(entry_text("U8", [16 + len(data)]))
    mnt.crash()
    records = frozen.records(frozen.freeze(files.stage_of(source)))
    weave = next(n for n, words in enumerate(records) if words[2:3] == ["weave"])
    assert [words[3] for words in records[:weave] if words[:2] == ["state", "1"]][-1] == "16"
    stfs.run("commit", source)
    assert reference.load(source)["new"] == Tensor.of_bytes(bytes(16) + data)
