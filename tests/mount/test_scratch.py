"""Files that are no part of the model, and FILE.unsaved/."""

import pytest

from support import files, reference


def test_scratch_works_and_outlives_a_commit(stfs, mnt, model, source):
    mnt.sh("echo note >notes.txt; echo x >.hidden.bin; mkdir sub; echo y >sub/w.bin; rm step.*")
    listing = stfs.run("status", mnt).output
    for name in ("notes.txt", ".hidden.bin", "sub/w.bin"):
        assert name in listing

    mnt.commit()
    del model["step"]
    assert reference.load(source) == model
    assert mnt.sh("cat notes.txt .hidden.bin sub/w.bin") == "note\nx\ny\n"


def test_scratch_alone_does_not_rewrite_the_model(mnt, source):
    untouched = files.identity(source)
    mnt.sh("echo note >notes.txt; mkdir sub; echo deep >sub/notes.txt")
    notice = mnt.umount().output
    unsaved = files.unsaved_of(source)
    assert files.identity(source) == untouched
    assert files.names(source.parent) == [source.name, unsaved.name]
    saved = [path.read_text() for path in unsaved.rglob("*") if path.is_file()]
    assert sorted(saved) == ["deep\n", "note\n"]
    assert unsaved.name in notice


def test_empty_files_and_swap_files_are_dropped(mnt, source):
    mnt.sh("touch empty; mkdir hollow; echo b0VIM >.step.json.swp; echo b0VIM >.step.json.swo")
    mnt.umount()
    assert files.names(source.parent) == [source.name]


def test_tensor_renamed_to_scratch_is_rescued(mnt, model, source):
    mnt.sh("mv embed.weight.bin embed.weight.bin~")
    assert mnt.end_by("fusermount3") == 0
    rescued = files.unsaved_of(source) / "embed.weight.bin~"
    assert rescued.read_bytes() == model.tensors.pop("embed.weight").data
    assert reference.load(source) == model
    assert rescued.parent.name in mnt.log


def test_tensor_renamed_to_scratch_survives_a_commit_and_a_crash(stfs, mnt, model, source):
    mnt.sh("mv embed.weight.bin only-copy")
    mnt.commit()
    assert "embed.weight" not in reference.load(source).tensors
    mnt.crash()
    assert (stfs.mount(source) / "only-copy").read_bytes() == model["embed.weight"].data


@pytest.mark.parametrize("crash", [False, True])
def test_tensor_renamed_to_scratch_keeps_its_dtype_through_a_commit(stfs, mnt, source, crash):
    mnt.sh("mv step.bin step.bin~; cp step.bin~ step.bin; sed -i s/I64/F64/ step.json")
    mnt.commit()
    if crash:
        mnt.crash()
        mnt = stfs.mount(source)
    mnt.sh("mv step.bin~ step.bin")
    assert "renamed tensor of I64" in "".join(mnt.problems())


def test_discard_rescues_a_renamed_tensor_whose_source_was_replaced(mnt, model, source):
    mnt.sh("mv step.bin step.bin~")
    data = model.tensors.pop("step").data
    model.write(source.with_name("incoming")).rename(source)
    mnt.umount("--discard")
    assert (files.unsaved_of(source) / "step.bin~").read_bytes() == data


def test_rescue_overwrites_nothing(stfs, source):
    for text in ("first", "second", "third"):
        mnt = stfs.mount(source)
        (mnt / "notes.txt").write_text(text)
        mnt.umount()
    unsaved = files.unsaved_of(source)
    assert (unsaved / "notes.txt").read_text() == "first"
    assert sorted(path.read_text() for path in unsaved.iterdir()) == ["first", "second", "third"]


def test_rescue_goes_around_a_file_in_its_way(mnt, model, source):
    obstacle = files.unsaved_of(source)
    obstacle.write_text("theirs")
    mnt.sh("mv step.bin step.bin~")
    notice = mnt.umount().output
    (rescued,) = source.parent.glob("*/step.bin~")
    assert rescued.read_bytes() == model["step"].data
    assert rescued.parent.name in notice
    assert obstacle.read_text() == "theirs"
