"""Undo and redo give back every byte and name."""

import os

import pytest

from support import files, history, models, reference

# Each is one step, whatever came before it in this list.
EDITS = [
    "printf edit | dd of=embed.bin bs=1 seek=4094 conv=notrunc status=none",
    "printf again | dd of=head.bin bs=1 seek=4096 conv=notrunc status=none",
    'stfs cast "$PWD" BF16',
    "printf cast | dd of=embed.bin conv=notrunc status=none",
    "mv embed.bin wte.bin",
    "mv embed.json wte.json",
    "echo 1 2 > .as/txt/h.0.b.txt",
    "echo 1 2 3 > .as/txt/h.0.w.txt",
    "mv h.1.b.bin h.0.b.bin",
    "truncate -s 3 h.1.w.bin",
    "truncate -s 8 h.1.w.bin",
    "cp --remove-destination wte.bin head.bin",
    """echo '{"note": "typed"}' > __metadata__.json""",
    """stfs discard "$PWD" 'h.0.*'""",
    "ln -s wte.bin tied.bin",
    "rm h.*",
]


@pytest.fixture
def states(stfs, mnt):
    """Makes all of EDITS. `states[n]` is what the mount showed after n of them."""
    found = [history.state(mnt)]
    for script in EDITS:
        stfs.sh(script, cwd=mnt.path)
        found.append(history.state(mnt))
    assert len(history.steps(mnt)) == len(EDITS)
    return found


@pytest.mark.slow
def test_undo_and_redo_pass_through_every_state(stfs, mnt, states):
    for expected in states[-2::-1]:
        stfs.run("undo", mnt)
        assert history.state(mnt) == expected
    for expected in states[1:]:
        stfs.run("redo", mnt)
        assert history.state(mnt) == expected


@pytest.mark.slow
def test_each_undo_and_redo_survives_a_kill(stfs, mnt, source, states):
    moves = [("undo", state) for state in states[-2::-1]] + [("redo", s) for s in states[1:]]
    for command, expected in moves:
        stfs.run(command, mnt)
        before = history.log(stfs, mnt)
        mnt.crash()
        mnt = stfs.mount(source)
        assert history.log(stfs, mnt) == before
        assert history.state(mnt) == expected


def test_several_steps_at_once(stfs, mnt, states):
    stfs.run("undo", mnt, "5")
    assert history.state(mnt) == states[-6]
    stfs.run("undo", mnt, "--to", "2")
    assert history.state(mnt) == states[2]
    stfs.run("redo", mnt, "7")
    assert history.state(mnt) == states[9]
    stfs.run("undo", mnt, "--to", "0")
    assert history.state(mnt) == states[0]


def test_unmounted_source_has_the_same_history(stfs, mnt, source, states):
    before = history.log(stfs, mnt)
    mnt.crash()
    assert history.log(stfs, source) == before
    assert "commit" in stfs.run("undo", source, "--to", "3").output
    stfs.run("redo", source)
    assert history.state(stfs.mount(source)) == states[4]


def test_commit_saves_the_state_after_the_undo(stfs, mnt, model, source, states):
    stfs.run("undo", mnt, "--to", "1")
    mnt.umount()
    model.patch("embed", 4094, b"edit")
    assert reference.load(source) == model


def test_undoing_everything_leaves_the_source_alone(stfs, mnt, source, folder, states):
    before = files.identity(source)
    stfs.run("undo", mnt, "--to", "0")
    mnt.umount()
    assert files.identity(source) == before
    assert files.names(folder) == [source.name]


def test_views_show_the_undo(stfs, mnt):
    views = [".as/txt/h.0.b.txt", ".as/stats/h.0.b.json", ".as/model/model.safetensors"]
    before = [(mnt / view).read_bytes() for view in views]
    mnt.sh("echo 1 2 > .as/txt/h.0.b.txt")
    after = [(mnt / view).read_bytes() for view in views]
    stfs.run("undo", mnt)
    assert [(mnt / view).read_bytes() for view in views] == before
    stfs.run("redo", mnt)
    assert [(mnt / view).read_bytes() for view in views] == after


def test_folders_come_back(stfs, source):
    mnt = stfs.mount(source, "tree")
    before = history.state(mnt)
    mnt.sh("mkdir model; mv h embed.* model; rm -r model/h/1")
    after = history.state(mnt)
    count = len(history.steps(mnt))
    stfs.run("undo", mnt, "--to", "0")
    assert history.state(mnt) == before
    stfs.run("redo", mnt, str(count))
    assert history.state(mnt) == after


def test_new_edit_ends_redo(stfs, mnt, model):
    mnt.sh("rm h.0.*; rm h.1.*")
    stfs.run("undo", mnt, "2")
    files.write_at(mnt / "embed.bin", 0, b"edit")
    stfs.run("redo", mnt, code=2)
    assert [step["step"] for step in history.steps(mnt)] == [1]
    model.patch("embed", 0, b"edit")
    assert mnt.read() == model


def test_command_that_changes_nothing_keeps_redo(stfs, mnt):
    mnt.sh("rm h.0.*")
    after = history.state(mnt)
    stfs.run("undo", mnt)
    stfs.run("cast", mnt, "F32")
    stfs.run("redo", mnt)
    assert history.state(mnt) == after


@pytest.mark.parametrize(
    "arguments",
    ["undo 2", "redo 2", "undo --to 2", "undo -1", "undo x", "undo 1 --to 0", "undo 1 1",
     "undo 99999999999999999999", "redo --to 2"],
)  # fmt: skip
def test_refusal_changes_nothing(stfs, mnt, arguments):
    mnt.sh("rm h.0.*; rm h.1.*")
    stfs.run("undo", mnt)
    before = history.state(mnt), history.log(stfs, mnt)
    command, *rest = arguments.split()
    assert stfs.run(command, mnt, *rest, code=2).stderr != ""
    assert (history.state(mnt), history.log(stfs, mnt)) == before


@pytest.mark.parametrize("command", ["undo", "redo"])
def test_refused_while_a_file_is_open_for_writing(stfs, mnt, command):
    mnt.sh("rm h.0.*; rm h.1.*")
    stfs.run("undo", mnt)
    with open(mnt / "embed.bin", "r+b"):
        assert "embed.bin" in stfs.run(command, mnt, code=5).stderr
    stfs.run(command, mnt)


def test_reader_keeps_its_bytes_across_an_undo(stfs, mnt, model):
    files.write_at(mnt / "embed.bin", 0, b"edit")
    with open(mnt / "embed.bin", "rb", buffering=0) as file:
        stfs.run("undo", mnt)
        assert (mnt / "embed.bin").read_bytes() == model["embed"].data
        assert file.read() == model["embed"].patched(0, b"edit").data


def test_write_that_a_kill_cut_off_can_be_undone(stfs, mnt, source):
    files.write_at(mnt / "embed.bin", 0, b"kept")
    before = history.state(mnt)
    descriptor = os.open(mnt / "embed.bin", os.O_WRONLY)
    os.write(descriptor, b"half")
    os.fsync(descriptor)
    mnt.crash()
    files.close_dead(descriptor)
    mnt = stfs.mount(source)
    assert mnt.problems() != []
    stfs.run("undo", mnt)
    assert history.state(mnt) == before


def test_stage_resumed_in_the_other_layout_is_one_step(stfs, mnt, model, source):
    mnt.sh("rm h.0.b.*; rm h.1.b.*")
    edited = mnt.read()
    mnt.crash()
    mnt = stfs.mount(source, "tree")
    assert len(history.steps(mnt)) == 1
    stfs.run("undo", mnt)
    assert mnt.read() == model
    assert (mnt / "h/0/b.bin").exists()
    stfs.run("redo", mnt)
    assert mnt.read() == edited


class TestScratch:
    def test_changes_since_the_last_step_stay(self, stfs, mnt, model):
        mnt.sh("rm h.0.*; echo later > notes.txt")
        stfs.run("undo", mnt)
        assert mnt.read() == model
        assert (mnt / "notes.txt").read_text() == "later\n"

    def test_file_that_joined_a_step_is_rescued(self, stfs, mnt, source):
        before = history.state(mnt)
        mnt.sh("echo only copy > notes.txt; rm h.0.*")
        assert "notes.txt" in stfs.run("undo", mnt).output
        assert history.state(mnt) == before
        assert (files.unsaved_of(source) / "notes.txt").read_text() == "only copy\n"
        stfs.run("redo", mnt)
        assert (mnt / "notes.txt").read_text() == "only copy\n"

    def test_later_bytes_of_a_file_that_joined_a_step_are_not_lost(self, stfs, mnt, source):
        mnt.sh("echo first > notes.txt; rm h.0.*; echo second >> notes.txt")
        stfs.run("undo", mnt)
        places = [*mnt.path.glob("notes.txt"), *files.unsaved_of(source).glob("*")]
        assert "first\nsecond\n" in [path.read_text() for path in places]

    def test_parked_tensor_comes_back_and_needs_no_rescue(self, stfs, mnt, source):
        before = history.state(mnt)
        mnt.sh("mv embed.bin embed.bin~")
        stfs.run("undo", mnt)
        assert history.state(mnt) == before
        assert not files.unsaved_of(source).exists()


@pytest.mark.parametrize(
    "edit",
    [
        "sed -i s/F32/I32/ specs/bias",
        "sed s/F32/I32/ specs/bias > t; cat t > specs/bias",
        "cp -r specs new; sed -i s/F32/I32/ new/bias; mv specs old; mv new specs",
    ],
)
def test_scratch_file_behind_a_spec_is_part_of_the_model(stfs, folder, edit):
    source = models.sample().write(folder / "model.safetensors")
    mnt = stfs.mount(source)
    live = mnt / ".as/model/model.safetensors"
    mnt.sh("mkdir specs; mv layers.0.bias.json specs/bias; ln -s specs/bias layers.0.bias.json")
    before, last_step = live.read_bytes(), len(history.steps(mnt))
    mnt.sh(edit)
    assert reference.load(live)["layers.0.bias"].dtype == "I32"
    stfs.run("undo", mnt, "--to", str(last_step))
    assert live.read_bytes() == before
