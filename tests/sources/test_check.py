"""`stfs check`, as text and as JSON."""

import json
import re

from support import files, shards
from support.models import Model, Tensor, write_raw


def report(stfs, source, code=0):
    return json.loads(stfs.run("check", "--json", source, code=code).stdout)


def rows(stfs, source, code=0):
    return re.sub(" +", " ", stfs.run("check", source, code=code).output).splitlines()


def test_summary_as_json(stfs, source):
    assert report(stfs, source) == {
        "path": str(source),
        "ok": True,
        "tensors": 5,
        "parameters": 8037,
        "bytes": 16152,
        "shards": 1,
        "dtypes": {
            "BF16": {"tensors": 1, "parameters": 8000, "bytes": 16000},
            "F32": {"tensors": 3, "parameters": 36, "bytes": 144},
            "I64": {"tensors": 1, "parameters": 1, "bytes": 8},
        },
        "misaligned": [],
        "lost": [],
        "problems": [],
    }


def test_summary_as_text_writes_nothing(stfs, sharded):
    before = shards.identities(sharded)
    assert rows(stfs, sharded) == [
        f"model models/{shards.INDEX}",
        "shards 3",
        "total 7 tensors, 28 parameters, 112 bytes",
        " F32 7 tensors, 28 parameters, 112 bytes",
        "verdict valid",
    ]
    assert shards.changed_since(before, sharded) == set()


def test_misaligned_tensor_is_a_note_and_no_problem(stfs, folder):
    model = Model({"byte": Tensor.of_bytes(b"1"), "wide": Tensor.random("F32", [2])})
    source = model.write(folder / "m.safetensors")
    assert report(stfs, source)["misaligned"] == ["wide"]
    assert "note wide is misaligned for its dtype" in rows(stfs, source)


def test_every_problem_and_lost_tensor_is_listed(stfs, sharded):
    (sharded / shards.name(2)).unlink()
    files.write_at(sharded / shards.name(1), (sharded / shards.name(1)).stat().st_size, b"..")
    found = report(stfs, sharded, code=1)
    assert (found["ok"], found["tensors"]) == (False, 5)
    assert found["lost"] == ["layers.2.bias", "layers.2.weight"]
    assert found["problems"] == [
        f"{shards.name(1)}: 2 trailing bytes after the last tensor",
        f"the shard {shards.name(2)} is missing",
    ]
    text = rows(stfs, sharded, code=1)
    assert {*(f"problem {line}" for line in found["problems"]), "lost layers.2.bias"} < set(text)
    assert "-o repair,output=PATH" in text[-1]


def test_names_cannot_drive_the_terminal(stfs, folder):
    header = {"\x1b[2J": {"dtype": "\x1b[31m", "shape": [1], "data_offsets": [0, 1]}}
    source = write_raw(folder / "m.safetensors", header, b"1")
    assert "\x1b" not in stfs.run("check", source, code=1).output
    assert list(report(stfs, source, code=1)["dtypes"]) == ["\x1b[31m"]


def test_missing_source_prints_no_report(stfs, folder):
    result = stfs.run("check", "--json", folder / "absent.safetensors", code=3)
    assert result.stdout == ""
    assert "absent.safetensors" in result.stderr
