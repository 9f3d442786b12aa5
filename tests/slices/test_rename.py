"""`stfs rename`, with Python's `re.sub` as the judge."""

import json
import os
import re

import pytest

from support import files, history, reference
from support.models import Model, Tensor

LONG = "long" * 80


@pytest.fixture
def model():
    names = ["h.0.w", "h.1.w", "h.10.w", "h.0.b", "a.b", "b.a", "emb.w", "50%/x", LONG]
    tensors = {name: Tensor.random("F32", [i + 1], seed=name) for i, name in enumerate(names)}
    return Model(tensors, {"format": "pt", "head.w": "emb.w", "note": "text"})


def renamed(model, expression, replacement):
    def new(name):
        return re.sub(expression, replacement, name, count=1)

    return Model(
        {new(name): tensor for name, tensor in model.tensors.items()},
        dict(
            (new(key), new(value)) if value in model.tensors else (key, value)
            for key, value in model.metadata.items()
        ),
    )


@pytest.mark.parametrize("options", [(), ("tree", "history=0")])
@pytest.mark.parametrize(
    ("expression", "replacement"),
    [
        (r"^", "model."),
        (r"^h\.(\d+)\.", r"layers.\g<1>0."),
        (r"^(\w)\.(\w)$", r"\2.\1"),
        (r"^h\.1", "h.10"),
        (r"^emb", "wte"),
        (r"head\.", ""),
        (r"^[\dl]", ""),
        (r"(long){79}", ""),
        (r"\.w$", LONG),
    ],
    ids=range(9),
)
def test_names_change_as_python_would_have_them(
    stfs, source, model, options, expression, replacement
):
    mnt = stfs.mount(source, *options)
    mnt.sh("ls -lR > /dev/null")
    spared = ["--except", "head.w"] if replacement == LONG else []
    stfs.run("rename", mnt, expression, replacement, *spared)
    expected = renamed(model, f"(?<!head){expression}" if spared else expression, replacement)
    status = mnt.status()
    assert (status["added"], status["removed"], status["modified"]) == ([], [], [])
    assert mnt.sh("find . -mindepth 1 -type d -empty -o -xtype l") == ""
    mnt.crash()
    stfs.run("commit", source)
    assert reference.load(source) == expected


def test_it_is_one_step_and_keeps_edits(stfs, mnt, source, model):
    (mnt / "h.0.w.bin").write_bytes(b"abcd")
    before = sorted(os.listdir(mnt))
    dry = json.loads(stfs.run("rename", "-n", "--json", mnt, "^emb", "e").stdout)
    assert dry == {"renamed": [{"from": "emb.w", "to": "e.w"}], "dry_run": True}
    printed = stfs.run("rename", "--fold", mnt, r"^(h.*)\.w", r"\1.weight").stdout
    assert "h.{0..1,10}.w -> h.{0..1,10}.weight\n" in printed
    assert printed.endswith("renamed 3 tensors and 1 tie\n")
    assert len(history.log(stfs, mnt)["steps"]) == 2
    stfs.run("undo", mnt)
    assert sorted(os.listdir(mnt)) == before
    stfs.run("redo", mnt)
    mnt.umount()
    model.patch("h.0.w", 0, b"abcd")
    assert reference.load(source) == renamed(model, r"^(h.*)\.w", r"\1.weight")


def test_the_kernel_sees_where_a_tie_leads_now(stfs, mnt, model):
    assert os.readlink(mnt / "head.w.bin") == "emb.w.bin"
    stfs.run("rename", mnt, "^emb", "wte")
    assert (mnt / "head.w.bin").read_bytes() == model["emb.w"].data


def test_a_typed_tie_follows_its_tensor(stfs, mnt, source, model):
    model.metadata["typed"] = "a.b"
    (mnt / "__metadata__.json").write_text(json.dumps(model.metadata))
    assert "commit first" in stfs.run("rename", mnt, "^", "x.", code=2).stderr
    stfs.run("rename", mnt, r"^a\.", "c.")
    mnt.umount()
    assert reference.load(source) == renamed(model, r"^a\.", "c.")


@pytest.mark.parametrize(
    ("expression", "replacement", "cause"),
    [
        (r"\.\d+", "", '"h.0.w" and "h.1.w" would both become "h.w"'),
        (r"^h\.0", "h.1", '"h.0.w" would become "h.1.w", which exists'),
        ("^emb", "head", "exists already"),
        ("head.w", "note", "key of the metadata"),
        ("emb.w", "", "is empty"),
        ("emb.w", "__metadata__", "cannot be named"),
        ("nothing", "x", "no tensor matches"),
        ("(", "x", "no regular expression"),
        ("(?i)h", "x", "not supported"),
        ("(*ACCEPT)", "x", "not supported"),
        (r"h\K", "x", "not supported"),
        (r"^(?:\w+)+\d", "x", "too many ways"),
        ("((h{999}){999}){999}", "x", "too large"),
        ("(h)", r"\2", "has 1 group"),
        ("(h)", "$1", r"as \1"),
        ("^h", "x.&", r"as \0"),
        ("^h", "x\\", "backslash"),
    ],
)
def test_a_refusal_changes_nothing(stfs, source, expression, replacement, cause):
    assert cause in stfs.run("rename", source, expression, replacement, code=2).stderr
    assert not files.stage_of(source).exists()


def test_discarding_by_the_new_names_gives_ties_their_old_ones(stfs, mnt):
    stfs.run("rename", mnt, r"^(emb|head)\.", r"model.\1.")
    stfs.run("discard", mnt, "model.*")
    assert mnt.is_unedited()
