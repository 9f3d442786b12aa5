"""No way of saving gets past a warning, and no edit is saved that the user did not ask to save."""

import os
import pty
import signal
import subprocess

import numpy as np
import pytest
from views.arrays import tensor, view

from support import files, reference
from support.models import Model
from support.processes import is_mounted

OVERFLOWED = tensor("F16", [1, np.inf, 3])


@pytest.fixture
def model():
    return Model({"large": tensor("F32", [1, 70000, 3]), "small": tensor("F32", [1e-9, 1e-9, 1])})


def kinds(mnt):
    return [(warning["path"], warning["kind"]) for warning in mnt.status()["warnings"]]


# Each saves the edits that are staged for $1, with the options $2, into the file that it names.
WAYS = {
    'stfs commit "$1" $2': "models/model.safetensors",
    'stfs commit "$1" -o inplace,backup $2': "models/model.safetensors",
    'stfs commit "$1" -o output=out.safetensors $2': "out.safetensors",
    'stfs commit "$1" -o output=out $2': "out/model.safetensors",
    'mountpoint -q m || stfs "$1" m; stfs umount m $2': "models/model.safetensors",
    'mountpoint -q m || stfs "$1" m; stfs commit m $2': "models/model.safetensors",
    'stfs convert "$1" out --dtype F16 --only large $2': "out/model.safetensors",
}


@pytest.mark.parametrize("script", WAYS)
def test_a_warning_holds_every_way_of_saving(stfs, source, model, tmp_path, script):
    (tmp_path / "m").mkdir()
    if "convert" not in script:
        stfs.run("cast", source, "F16", "large")
    for options in ("", "-oaccept=config+scales"):
        said = stfs.sh(script, source, options, code=5).output
        assert "Inf or NaN" in said
        assert "-o accept=values" in said
        assert reference.load(source) == model
        assert not list(tmp_path.glob("*out*"))
    stfs.sh(script, source, "-oaccept=config+values")
    assert reference.load(tmp_path / WAYS[script])["large"] == OVERFLOWED


@pytest.mark.parametrize("way", ["fusermount3", "SIGTERM"])
@pytest.mark.parametrize("options", [[], ["accept=all"]])
def test_an_unattended_unmount_goes_by_the_mounts_options(stfs, source, model, way, options):
    mnt = stfs.mount(source, *options)
    stfs.run("cast", mnt, "F16", "large")
    assert mnt.end_by(way) == (0 if options else 5)
    assert reference.load(source)["large"] == (OVERFLOWED if options else model["large"])
    stfs.run("status", source, code=0 if options else 5)


def test_an_acceptance_counts_for_one_commit(stfs, mnt):
    stfs.run("cast", mnt, "F16", "large")
    mnt.commit("-oaccept=values")
    stfs.run("cast", mnt, "F16", "small")
    assert "most of its values to zero" in mnt.commit(code=5).output


@pytest.mark.parametrize("value", ["", "value", "values+", "values,config", "ALL"])
def test_a_kind_must_be_spelt_right(stfs, mnt, value):
    mnt.sh("rm small.*")
    mnt.commit(f"-oaccept={value}", code=2)
    assert mnt.status()["removed"] == ["small"]


@pytest.mark.parametrize(
    ("script", "paths"),
    [
        ("true", ["large.bin"]),
        ("printf xx 1<> large.bin", ["large.bin"]),
        ("echo 5 > .as/txt/large@0.txt", ["large.bin"]),
        ("stfs cast . F32", ["large.bin"]),
        ("stfs rename . large other", ["other.bin"]),
        ("stfs set . part large@1:; rm large.*", ["part.bin"]),
        ("stfs set . large large@::2", []),
        ("echo 65504 > .as/txt/large@1.txt", []),
        ("printf xxxx 1<> large.bin", []),
        ("stfs undo .", []),
        ("stfs discard . large", []),
        ("stfs undo .; stfs redo .", ["large.bin"]),
    ],
)
def test_a_warning_lasts_until_its_cause_is_undone(stfs, source, mnt, script, paths):
    stfs.run("cast", mnt, "F16", "large")
    mnt.sh(script)
    assert kinds(mnt) == [(path, "values") for path in paths]
    mnt.crash()
    assert kinds(stfs.mount(source)) == [(path, "values") for path in paths]


def test_what_the_user_wrote_or_the_source_had_is_taken_as_meant(stfs, mnt):
    np.save(view(mnt, "npy", "large"), np.float32([np.nan, np.inf, 0]))
    np.save(view(mnt, "npy", "small"), np.float64([1e-99, 1, 1]))
    view(mnt, "txt", "small@1").write_text("1e-99\n")
    stfs.run("cast", mnt, "BF16")
    assert kinds(mnt) == []
    mnt.umount()


def test_one_cause_is_said_once(stfs, folder):
    tensors = {f"w{number}": tensor("F32", [70000]) for number in range(50)}
    source = Model(tensors).write(folder / "many.safetensors")
    said = stfs.run("convert", source, "out", "--dtype", "F16", code=5).stderr
    assert "and 49 more" in said
    assert len(said.splitlines()) == 2


def hang_up(mnt):
    mnt.daemon.send(signal.SIGHUP)
    assert mnt.daemon.wait() == 0
    assert not is_mounted(mnt.path)


@pytest.mark.parametrize("end", [hang_up, lambda mnt: mnt.umount("--keep")], ids=["HUP", "keep"])
@pytest.mark.parametrize("options", [[], ["output=out.safetensors"]])
def test_edits_can_be_left_staged(stfs, source, model, tmp_path, monkeypatch, end, options):
    monkeypatch.chdir(tmp_path)
    mnt = stfs.mount(source, *options)
    mnt.sh("rm small.*; echo note > notes.txt")
    end(mnt)
    assert "stay staged" in mnt.log
    assert reference.load(source) == model
    assert not (tmp_path / "out.safetensors").exists()

    mnt = stfs.mount(source, *options)
    assert (mnt.status()["removed"], mnt.status()["scratch"]) == (["small"], ["notes.txt"])
    stfs.run("undo", mnt)
    assert mnt.status()["removed"] == []


def test_keeping_nothing_leaves_nothing(mnt, folder):
    assert mnt.umount("--keep", "--json").stdout == '{"saved": null}\n'
    assert files.names(folder) == ["model.safetensors"]


@pytest.mark.parametrize("other", ["--discard", "--force"])
def test_keep_goes_with_no_other_wish(mnt, other):
    mnt.umount("--keep", other, code=2)


def umount_on_terminal(stfs, mnt, typed, *arguments):
    ours, its = pty.openpty()
    os.write(ours, typed)
    command = [stfs.executable, "umount", mnt, *arguments]
    with open(ours, "rb", buffering=0) as screen:
        code = subprocess.run(command, env=stfs.environment, stdin=its, stdout=its, stderr=its)
        os.write(its, b"END")
        shown = b""
        while not shown.endswith(b"END"):
            shown += screen.read(4096)
        os.close(its)
    return code.returncode, shown.decode()


@pytest.mark.parametrize(
    ("typed", "saves"), [(b"y\n", True), (b" YES\n", True), (b"\n", False), (b"\x04", False)]
)
def test_a_terminal_is_asked_about_resumed_edits(stfs, source, typed, saves):
    stfs.run("rename", source, "small", "tiny")
    mnt = stfs.mount(source)
    code, shown = umount_on_terminal(stfs, mnt, typed)
    assert shown.count("small -> tiny") == 1
    assert shown.index("small -> tiny") < shown.index("[y/N]")
    assert (code, is_mounted(mnt.path)) == ((0, False) if saves else (5, True))
    assert ("tiny" in reference.load(source).tensors) == saves


@pytest.mark.parametrize("script", ["rm large.*", ""])
def test_a_terminal_is_not_asked_about_new_edits_or_an_output(stfs, source, tmp_path, script):
    stfs.run("rename", source, "small", "tiny")
    mnt = stfs.mount(source)
    mnt.sh(script)
    options = [] if script else [f"-ooutput={tmp_path}/out"]
    code, shown = umount_on_terminal(stfs, mnt, b"n\n", *options)
    assert code == 0
    assert "[y/N]" not in shown
