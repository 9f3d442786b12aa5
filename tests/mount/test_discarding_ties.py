"""Where a partial discard meets renames, ties and the metadata."""

import json
import os

import pytest

from support import files, history, reference
from support.layout import METADATA
from support.models import Model, Tensor

RENAME = 'rename() { mv "$1.bin" "$2.bin"; mv "$1.json" "$2.json"; }; '


@pytest.fixture
def model():
    return Model({name: Tensor.random("F32", [4], seed=name) for name in "ab"}, {"t": "a"})


def discard(mnt, *globs):
    result = json.loads(mnt.stfs.run("discard", "--json", mnt, *globs).stdout)
    return sorted(result["restored"]), sorted(result["dropped"])


def type_metadata(mnt, **entries):
    (mnt / METADATA).write_text(json.dumps(entries))


@pytest.fixture(params=["live", "resumed"])
def settle(request, stfs, source):
    """Gives the mount back as it is, or after a crash."""

    def resume(mnt):
        mnt.status()
        mnt.crash()
        return stfs.mount(source)

    return resume if request.param == "resumed" else lambda mnt: mnt


def saved(mnt, source):
    mnt.commit()
    return reference.load(source)


def test_tie_stays_with_its_tensor_when_another_took_its_name(stfs, mnt, model, source, settle):
    mnt.sh("mv b.bin a.bin")
    mnt = settle(mnt)
    stfs.run("discard", mnt, "a")
    assert os.readlink(mnt / "t.bin") == "a.bin"
    assert saved(settle(mnt), source) == model


def test_metadata_edit_counts_after_a_discard_moved_the_tie(stfs, mnt, model, source, settle):
    mnt.sh("mv a.bin c.bin")
    stfs.run("discard", mnt, "c")
    mnt = settle(mnt)
    type_metadata(mnt)
    assert saved(settle(mnt), source) == Model(model.tensors)


@pytest.mark.parametrize("others", [{}, {"note": "kept"}], ids=["emptied", "with-a-note"])
def test_discard_restores_a_tie_that_the_metadata_lost(stfs, mnt, model, source, settle, others):
    type_metadata(mnt, **others)
    mnt = settle(mnt)
    stfs.run("discard", mnt, "t")
    model.metadata |= others
    assert json.loads((mnt / METADATA).read_text()) == model.metadata
    assert saved(settle(mnt), source) == model


def test_discard_takes_the_rewritten_json_of_a_renamed_tensor(stfs, mnt, settle):
    before = history.state(mnt)
    mnt.sh(RENAME + "rename b c; sed -i 's/4/2, 2/' c.json")
    mnt = settle(mnt)
    stfs.run("discard", mnt, "b")
    assert history.state(settle(mnt)) == before


def test_typed_tie_follows_a_rename(mnt, model, source, settle):
    type_metadata(mnt, t="a", u="b")
    mnt = settle(mnt)
    mnt.sh(RENAME + "rename b c")
    assert os.readlink(mnt / "u.bin") == "c.bin"
    model.rename("b", "c")
    model.metadata["u"] = "c"
    assert saved(settle(mnt), source) == model


def test_typed_tie_is_a_problem_once_its_tensor_is_removed(mnt, settle):
    type_metadata(mnt, t="a", u="b")
    mnt.sh("rm b.*")
    mnt = settle(mnt)
    assert [problem["path"] for problem in mnt.status()["problems"]] == ["u.bin"]
    mnt.commit(code=5)


def test_typed_tie_is_a_problem_once_its_new_tensor_is_discarded(stfs, mnt, settle):
    mnt.sh("cp b.bin n.bin; cp b.json n.json")
    type_metadata(mnt, t="a", u="n")
    stfs.run("discard", mnt, "n")
    assert [problem["path"] for problem in settle(mnt).status()["problems"]] == ["u.bin"]


def test_typed_tie_follows_the_discard_of_a_rename(stfs, mnt, model, source, settle):
    mnt.sh(RENAME + "rename b c")
    type_metadata(mnt, t="a", u="c")
    stfs.run("discard", mnt, "c")
    model.metadata["u"] = "b"
    assert saved(settle(mnt), source) == model


def test_discarding_the_metadata_brings_back_removed_ties(stfs, mnt):
    before = history.state(mnt)
    mnt.sh("rm t.*")
    stfs.run("discard", mnt, "__metadata__")
    assert history.state(mnt) == before


@pytest.mark.parametrize("script", ["rm t.* a.*", "rm t.*; cp b.bin t.bin; cp b.json t.json"])
def test_discarding_the_metadata_leaves_a_tie_that_has_no_place(stfs, mnt, script):
    mnt.sh(script)
    before = history.state(mnt)
    stfs.run("discard", mnt, "__metadata__")
    assert history.state(mnt) == before


def test_link_to_a_dropped_tensor_keeps_its_text(stfs, mnt):
    mnt.sh("cp b.bin n.bin; cp b.json n.json; ln -s n.bin u.bin")
    assert discard(mnt, "n") == ([], ["n"])
    assert os.readlink(mnt / "u.bin") == "n.bin"
    assert [problem["path"] for problem in mnt.status()["problems"]] == ["u.bin"]


def test_discard_leaves_the_json_of_a_tensor_that_it_did_not_select(stfs, mnt):
    mnt.sh("cp a.bin n.bin; mv b.json n.json")
    stfs.run("discard", mnt, "n")
    assert "n.bin" not in files.names(mnt)
    assert "n.json" in files.names(mnt)


def test_discard_leaves_the_tensor_that_replaced_another_and_moved_on(stfs, mnt, model):
    mnt.sh("mv b.bin a.bin; mv a.bin c.bin")
    stfs.run("discard", mnt, "a")
    assert (mnt / "c.bin").read_bytes() == model["b"].data
    assert (mnt / "t.bin").read_bytes() == model["a"].data


def test_discard_takes_the_refused_view_of_a_renamed_tensor(stfs, mnt):
    before = history.state(mnt)
    mnt.sh(RENAME + "rename b c; echo 1 2 > .as/txt/c.txt")
    assert mnt.problems() != []
    stfs.run("discard", mnt, "b")
    assert history.state(mnt) == before


class TestRenumberedLayers:
    """Layer 0 is removed, and the others move down."""

    @pytest.fixture
    def model(self):
        return Model({f"h.{n}": Tensor.random("F32", [4], seed=n) for n in range(4)})

    @pytest.fixture
    def mnt(self, mnt):
        mnt.sh(RENAME + "rename h.1 h.0; rename h.2 h.1; rename h.3 h.2")
        return mnt

    def test_discard_names_both_tensors_that_it_moves(self, stfs, mnt, model):
        lines = stfs.run("discard", mnt, "h.2", "h.3", "h.1", "h.0").stdout.splitlines()
        assert [name for name in model.tensors if not any(name in line for line in lines)] == []
        assert mnt.read() == model

    def test_discard_of_one_name_says_all_that_it_restored(self, stfs, mnt, model):
        assert discard(mnt, "h.2")[0] == ["h.2", "h.3"]
        expected = {"h.0": model["h.1"], "h.2": model["h.2"], "h.3": model["h.3"]}
        assert mnt.read() == Model(expected)

    def test_discard_prints_a_line_for_each(self, stfs, mnt):
        lines = stfs.run("discard", mnt, "h.2").stdout.splitlines()
        assert len([line for line in lines if "h.2" in line or "h.3" in line]) >= 2

    def test_discard_is_refused_while_an_old_name_is_taken(self, stfs, mnt):
        before = history.state(mnt)
        assert "h.2" in stfs.run("discard", mnt, "h.1", code=5).stderr
        assert history.state(mnt) == before


@pytest.mark.parametrize("way", ["mount", "commit"])
def test_live_model_shows_the_config_of_the_output(stfs, source, folder, tmp_path, way):
    (folder / "config.json").write_text('{"from": "source"}')
    output = f"output={tmp_path / 'out'}"
    mnt = stfs.mount(folder, *[output] * (way == "mount"))
    assert (mnt / ".as/model/config.json").read_text() == '{"from": "source"}'
    mnt.commit(*["-o", output] * (way == "commit"))
    (tmp_path / "out/config.json").write_text('{"from": "the output"}')
    assert (mnt / ".as/model/config.json").read_text() == '{"from": "the output"}'


def test_ties_are_saved_in_the_order_shown_also_after_a_resume(stfs, folder, model):
    model.metadata |= {"u": "b", "s": "a"}
    source = model.write(folder / "m.safetensors")
    mnt = stfs.mount(source)
    files.write_at(mnt / "a.bin", 0, b"edit")
    mnt.commit()
    (mnt / METADATA).unlink()
    shown = (mnt / ".as/model/m.safetensors").read_bytes()
    mnt.crash()
    stfs.run("commit", source)
    assert source.read_bytes() == shown


def test_tie_that_was_redirected_in_the_metadata_follows_a_rename(mnt, model, source, settle):
    type_metadata(mnt, t="b")
    mnt.sh(RENAME + "rename b c")
    model.rename("b", "c")
    model.metadata["t"] = "c"
    assert saved(settle(mnt), source) == model


def test_typed_tie_without_its_tensor_and_symlink_is_told_of(mnt, model, source, settle):
    type_metadata(mnt, t="a", u="b")
    mnt.sh("rm b.*; rm u.bin")
    assert "ties nothing" in mnt.stfs.run("status", mnt).stdout
    del model["b"]
    model.metadata["u"] = "b"
    assert saved(settle(mnt), source) == model


def test_discarded_tie_forgets_what_was_typed_for_it(mnt, model, source, settle):
    mnt.sh("cp b.bin new.bin; cp b.json new.json")
    type_metadata(mnt, t="new")
    mnt.stfs.run("discard", mnt, "t", "new")
    assert saved(settle(mnt), source) == model


def test_retyped_tie_follows_the_discard_of_a_rename(stfs, mnt, model, source, settle):
    type_metadata(mnt, t="b")
    mnt.sh("rm b.json; mv a.bin b.bin")
    stfs.run("discard", mnt, "a")
    del model["b"]
    assert saved(settle(mnt), source) == model
