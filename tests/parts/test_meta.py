"""`stfs meta`."""

import json
import os

import pytest

from support import reference


@pytest.fixture
def model(model):
    model.metadata |= {"head.weight": "embed.weight", "note": "a\n\tb\x1b[2J"}
    return model


def test_it_prints_without_writing(stfs, source, folder, model):
    assert json.loads(stfs.run("meta", source, "--json").stdout) == {"metadata": model.metadata}
    listing = stfs.run("meta", source)
    assert (len(listing.stdout.splitlines()), listing.stderr) == (4, "")
    assert "author=someone\n" in listing.stdout
    assert stfs.run("meta", source, "note", "format").stdout == "a\n\tb\\x1b[2J\npt\n"
    assert os.listdir(folder) == [source.name]
    assert stfs.run("meta", stfs.mount(source, "ro"), "author").stdout == "someone\n"


def test_it_sets_and_removes(stfs, mnt, source, model, tmp_path):
    (tmp_path / "card.txt").write_bytes("\ufeffone\r\ntwö\r\n".encode())
    stfs.run("meta", mnt, "n=1=2", "card=@card.txt", "by=@@me", "format=pt", "--remove", "*")
    assert stfs.run("meta", mnt, "card").stdout == "one\ntwö\n"
    mnt.umount()
    expected = {"n": "1=2", "card": "one\ntwö\n", "by": "@me", "format": "pt"}
    assert reference.load(source).metadata == expected | {"head.weight": "embed.weight"}
    assert reference.load(source).tensors == model.tensors


def test_the_last_value_counts_and_exceptions_stay(stfs, source):
    stfs.run("meta", source, "k=1")
    stfs.run("meta", source, "k=2", "--commit")
    stfs.run("meta", source, "--remove", "*", "--except", "[fk]*", "--commit")
    expected = {"format": "pt", "k": "2", "head.weight": "embed.weight"}
    assert reference.load(source).metadata == expected


def test_ties_outlast_a_new_file(stfs, mnt, source):
    mnt.sh("rm __metadata__.json")
    stfs.run("meta", mnt, "k=v", "--commit")
    assert reference.load(source).metadata == {"k": "v", "head.weight": "embed.weight"}


def test_slips_are_refused(stfs, mnt, tmp_path):
    (tmp_path / "binary").write_bytes(b"\xff\x00")
    for call in (
        "none",
        "=v",
        "k=1 k=2",
        "k=v author",
        "k=@none",
        "k=@binary",
        "--remove none",
        "--remove head.*",
        "head.weight=x",
        "author --commit",
    ):
        stfs.run("meta", mnt, *call.split(), code=2)
    assert mnt.is_unedited()


def test_a_key_stays_text_in_json(stfs, source):
    key = 'a": "b", "c\\\x1b'
    stfs.run("meta", source, f"{key}=v")
    assert json.loads(stfs.run("meta", "--json", source, key).stdout) == {"metadata": {key: "v"}}
