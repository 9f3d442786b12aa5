"""Inconsistent directories block the commit, say why, and lose nothing."""

import os

import pytest

from support import files, reference
from support.layout import METADATA
from support.models import MIB, Tensor


def entry(text):
    return f"echo '{text}' >step.json"


def metadata(text):
    return f"echo '{text}' >{METADATA}"


# The command, then the words that one problem must contain.
PROBLEMS = {
    "too short": ("truncate -s 61 layers.0.weight.bin", "layers.0.weight", "61", "64"),
    "too long": ("printf xyz >>layers.0.weight.bin", "layers.0.weight", "67", "64"),
    "emptied": (": >layers.0.weight.bin", "layers.0.weight", "64"),
    "wrong shape": (entry('{"dtype": "I64", "shape": [100]}'), "step", "800"),
    "new bin alone": ("echo data >new.bin", "new.bin", ".json"),
    "new json alone": ("cp step.json new.json", "new.json", ".bin"),
    "edited json alone": ("rm step.bin; sed -i s/I64/U64/ step.json", "step.json", ".bin"),
    "renamed beside another kind": ("mv step.bin embed.weight.bin", "embed.weight"),
    "renamed beside the same size": ("mv twin.bin layers.0.bias.bin", "layers.0.bias"),
    "two files for one name": ("cp step.bin %73tep.bin; cp step.json %73tep.json", "tep.bin"),
    "name not UTF-8": ("cp step.bin $'\\xff'.bin; cp step.json $'\\xff'.json", "UTF-8"),
    "reserved name": ("mv step.bin __metadata__.bin", "__metadata__"),
    "broken entry": (entry('{"dtype": "I64", "shape": ['), "step.json"),
    "empty entry": (": >step.json", "step.json"),
    "junk after entry": (entry('{"dtype": "I64", "shape": []} x'), "step.json"),
    "unknown dtype": (entry('{"dtype": "I65", "shape": []}'), "step.json", "I65"),
    "no shape": (entry('{"dtype": "I64"}'), "step.json", "shape"),
    "negative dimensions": (entry('{"dtype": "I64", "shape": [-1, -1]}'), "step.json"),
    "fractional dimension": (entry('{"dtype": "I64", "shape": [1.5]}'), "step.json"),
    "size wraps to 8": (entry('{"dtype": "U8", "shape": [8, 3, 768614336404564651]}'), "step"),
    "half a byte": (entry('{"dtype": "F4", "shape": [17]}'), "step"),
    "extra field out of range": (entry('{"dtype": "I64", "shape": [], "x": 1e999}'), "step.json"),
    "extra field too deep": (
        entry('{"dtype": "I64", "shape": [], "x": ' + "[" * 126 + "]" * 126 + "}"),
        "step.json",
    ),
    "broken metadata": (metadata('{"a": "b"'), METADATA),
    "metadata not a map": (metadata('["a"]'), METADATA),
    "metadata with half a pair": (metadata('{"a": "\\ud800"}'), METADATA),
    "metadata not UTF-8": (f'printf \'{{"a": "\\xe9"}}\' >{METADATA}', METADATA),
}


@pytest.fixture
def model(model):
    model["twin"] = Tensor.random("I32", [4])
    return model


@pytest.mark.parametrize("case", PROBLEMS)
def test_problem_blocks_the_commit(mnt, source, case):
    command, *words = PROBLEMS[case]
    untouched = files.identity(source)
    mnt.sh(command)
    problems = mnt.problems()
    assert any(all(word in problem for word in words) for problem in problems), problems

    refusal = mnt.umount("--force", code=5)
    assert words[0] in refusal.output
    assert files.identity(source) == untouched


def test_every_problem_is_reported_and_mending_them_unblocks(stfs, mnt, model, source):
    mnt.sh("truncate -s 4 step.bin; echo >new.bin; printf kept 1<>embed.weight.bin")
    assert len(mnt.problems()) == 2
    for result in (stfs.run("status", mnt, code=1), mnt.commit(code=5)):
        assert "step.bin" in result.output
        assert "new.bin" in result.output

    mnt.sh("truncate -s 8 step.bin; rm new.bin")
    assert mnt.problems() == []
    mnt.umount()
    model.patch("step", 4, bytes(4))
    model.patch("embed.weight", 0, b"kept")
    assert reference.load(source) == model


@pytest.mark.slow
def test_header_past_the_limit(mnt, source):
    untouched = files.identity(source)
    with open(mnt / METADATA, "wb") as file:
        file.writelines([b'{"note": "', *[b"x" * MIB] * 96, b'"}'])
    assert "100000000" in mnt.commit(code=5).output.replace(",", "")
    assert files.identity(source) == untouched
    mnt.umount("--discard")


def test_enormous_entry_is_a_problem_and_is_not_loaded(mnt):
    os.truncate(mnt / "step.json", 1 << 40)
    assert any("step.json" in problem for problem in mnt.problems())
    mnt.umount("--discard")
