"""`-n`, `--json`, `--except` and paths, for `cast` and `discard`."""

import json

import numpy as np
import pytest

from support import files, history

LAYERS = ["h.0.b", "h.0.w", "h.1.b", "h.1.w"]


def result(stfs, *arguments, cwd=None):
    found = json.loads(stfs.run(*arguments, "--json", cwd=cwd).stdout)
    return {key: sorted(v) if isinstance(v, list) else v for key, v in found.items()}


def modified(mnt):
    return sorted(mnt.status()["modified"])


@pytest.fixture
def edited(stfs, mnt):
    """Every tensor is cast, and there is a new one."""
    stfs.run("cast", mnt, "F16")
    mnt.sh("cp h.0.b.bin new.bin; cp h.0.b.json new.json")
    return mnt


def test_cast_says_what_it_did(stfs, mnt):
    np.save(mnt / ".as/npy/h.0.b.npy", np.array([1e9, 1], np.float32))
    found = result(stfs, "cast", mnt, "f16", "h.0.*")
    assert (found["cast"], found["dtype"], found["overflowed"]) == (LAYERS[:2], "F16", 1)
    assert result(stfs, "cast", mnt, "F16", "h.*")["cast"] == LAYERS[2:]
    assert result(stfs, "cast", mnt, "F16", "h.*")["cast"] == []


def test_cast_of_a_tie_casts_its_tensor(stfs, mnt):
    assert result(stfs, "cast", mnt, "F16", "head")["cast"] == ["embed"]
    assert modified(mnt) == ["embed"]
    assert (mnt / "head.bin").is_symlink()


def test_discard_says_what_it_did(stfs, edited):
    found = result(stfs, "discard", edited, "h.0.*", "new")
    assert (found["restored"], found["dropped"]) == (LAYERS[:2], ["new"])
    lines = stfs.run("discard", edited, "h.*").stdout.splitlines()
    assert [[name for name in LAYERS if name in line] for line in lines if "h." in line] in (
        [["h.1.w"], ["h.1.b"]],
        [["h.1.b"], ["h.1.w"]],
    )


def test_discard_of_everything_says_what_it_did(stfs, edited):
    found = result(stfs, "discard", edited)
    assert (found["restored"], found["dropped"]) == (["embed", *LAYERS], ["new"])


@pytest.mark.parametrize("flag", ["-n", "--dry-run"])
@pytest.mark.parametrize("command", ["cast BF16", "cast F32 h.0.*", "discard", "discard n* h.1.w"])
def test_dry_run_says_what_the_command_then_does(stfs, edited, source, flag, command):
    (edited / "notes.txt").write_text("scratch")
    before = history.state(edited), history.log(stfs, edited)
    verb, *rest = command.split()
    assert stfs.run(verb, flag, edited, *rest).stdout != ""
    foretold = result(stfs, verb, flag, edited, *rest)
    assert (history.state(edited), history.log(stfs, edited)) == before
    assert not files.unsaved_of(source).exists()
    done = result(stfs, verb, edited, *rest)
    keys = ["cast", "dtype", "overflowed"] if verb == "cast" else ["restored", "dropped"]
    assert [foretold[key] for key in keys] == [done[key] for key in keys]
    assert history.state(edited) != before[0]


def test_dry_run_makes_no_stage(stfs, mnt, source, folder):
    stfs.run("cast", "-n", mnt, "F16")
    assert files.names(folder) == [source.name]


def test_dry_run_is_refused_as_the_command_would_be(stfs, mnt):
    mnt.sh("mv h.0.w.bin x.bin; mv h.1.w.bin h.0.w.bin")
    stfs.run("discard", "-n", mnt, "x", code=5)


def test_dry_run_keeps_the_stage_of_an_unmounted_source(stfs, edited, source):
    before = history.state(edited)
    edited.crash()
    assert result(stfs, "discard", "-n", source)["dropped"] == ["new"]
    assert history.state(stfs.mount(source)) == before


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        ("--except embed", LAYERS),
        ("h.* --except *.b", ["h.0.w", "h.1.w"]),
        ("--except *.b --except=h.1.*", ["embed", "h.0.w"]),
        ("--except h.0.w.bin h.0.*", ["h.0.b"]),
    ],
)
class TestExcept:
    def test_cast(self, stfs, mnt, selection, expected):
        stfs.run("cast", mnt, "F16", *selection.split())
        assert modified(mnt) == expected

    def test_discard_is_a_step(self, stfs, mnt, selection, expected):
        stfs.run("cast", mnt, "F16")
        stfs.run("discard", mnt, *selection.split())
        assert modified(mnt) == sorted({"embed", *LAYERS} - set(expected))
        stfs.run("undo", mnt)
        assert modified(mnt) == ["embed", *LAYERS]


@pytest.mark.parametrize("command", ["cast BF16", "discard"])
def test_misspelt_exception_is_refused(stfs, edited, command):
    before = history.state(edited)
    verb, *rest = command.split()
    assert "embde" in stfs.run(verb, edited, *rest, "--except", "embde", code=2).stderr
    assert history.state(edited) == before


def test_exception_spares_a_tensor_by_either_of_its_names(stfs, edited):
    edited.sh("mv h.0.w.bin x.bin; mv h.0.w.json x.json; mv h.1.w.bin y.bin; mv h.1.w.json y.json")
    stfs.run("discard", edited, "--except", "x", "--except", "h.1.w")
    assert sorted(pair["to"] for pair in edited.status()["renamed"]) == ["x", "y"]


@pytest.mark.parametrize("layout", ["flat", "tree"])
@pytest.mark.parametrize("form", ["{0}/{1}.bin", "{0.name}/{1}.json", "./{0.name}/{1}.bin"])
def test_path_as_the_shell_completes_it(stfs, source, layout, form):
    mnt = stfs.mount(source, *["tree"] * (layout == "tree"))
    path = form.format(mnt.path, "h/0/w" if layout == "tree" else "h.0.w")
    stfs.run("cast", mnt, "F16", path)
    assert modified(mnt) == ["h.0.w"]
    stfs.run("cast", mnt, "BF16", "h.0.*", "--except", path)
    assert mnt.read()["h.0.w"].dtype == "F16"
    stfs.run("discard", mnt, path)
    assert modified(mnt) == ["h.0.b"]
