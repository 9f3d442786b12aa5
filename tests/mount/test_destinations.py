"""Where things are written: `output=`, `stage=` and `backup`."""

import pytest

from support import files, reference


@pytest.fixture
def output(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out" / "new.safetensors"


def test_output_leaves_the_source_alone(stfs, model, source, output):
    untouched = files.identity(source)
    mnt = stfs.mount(source, f"output={output}")
    mnt.sh("rm step.*; printf edit 1<>embed.weight.bin")
    assert files.stage_of(output).is_dir()
    mnt.commit()
    mnt.sh("rm layers.0.bias.*")
    mnt.umount()

    del model["step"], model["layers.0.bias"]
    model.patch("embed.weight", 0, b"edit")
    assert reference.load(output) == model
    assert files.identity(source) == untouched
    assert files.names(source.parent) == [source.name]
    assert files.names(output.parent) == [output.name]


def test_output_is_written_even_without_edits(stfs, source, output):
    assert stfs.mount(source, f"output={output}").end_by("fusermount3") == 0
    assert output.read_bytes() == source.read_bytes()


def test_umount_discard_writes_no_output(stfs, source, output):
    stfs.mount(source, f"output={output}").umount("--discard")
    assert files.names(output.parent) == []


def test_existing_output_is_refused(stfs, source, output):
    output.write_text("precious")
    assert output.name in stfs.refusal(source, f"output={output}").message
    assert output.read_text() == "precious"


def test_output_that_appears_meanwhile_is_not_overwritten(stfs, source, output):
    mnt = stfs.mount(source, f"output={output}")
    output.write_text("precious")
    assert output.name in mnt.umount(code=5).output
    assert output.read_text() == "precious"


def test_edits_bound_for_an_existing_output_are_resumed(stfs, model, source, output):
    option = f"output={output}"
    mnt = stfs.mount(source, option)
    mnt.sh("rm step.*")
    mnt.commit()
    mnt.sh("rm layers.0.bias.*")
    mnt.crash()

    stfs.run("status", "-o", option, source, code=5)
    stfs.mount(source, option).umount()
    del model["step"], model["layers.0.bias"]
    assert reference.load(output) == model


def test_commit_with_output_saves_as(mnt, model, source, output):
    untouched = files.identity(source)
    mnt.sh("rm step.*")
    mnt.commit("-o", f"output={output}")
    del model["step"]
    assert reference.load(output) == model

    mnt.sh("rm layers.0.bias.*")
    mnt.umount()
    del model["layers.0.bias"]
    assert reference.load(output) == model
    assert files.identity(source) == untouched
    assert files.names(source.parent) == [source.name]


def test_commit_with_output_overwrites_nothing(mnt, output):
    output.write_text("precious")
    mnt.sh("rm step.*")
    mnt.commit("-o", f"output={output}", code=5)
    assert output.read_text() == "precious"
    assert mnt.status()["removed"] == ["step"]


def test_relative_paths_are_the_callers(stfs, model, source, output, tmp_path):
    path = stfs.mountpoint()
    stfs.run("models/model.safetensors", path.name, "-o", "output=first.safetensors,stage=edits")
    files.write_at(path / "step.bin", 0, b"edit")
    assert (tmp_path / "edits").is_dir()
    stfs.run("commit", path.name)
    stfs.run("commit", "-o", f"output={output.name}", f"../{path.name}", cwd=output.parent)
    model.patch("step", 0, b"edit")
    assert reference.load(tmp_path / "first.safetensors") == reference.load(output) == model


def test_stage_elsewhere(stfs, model, source, tmp_path):
    option = f"stage={tmp_path / 'stage'}"
    mnt = stfs.mount(source, option)
    files.write_at(mnt / "step.bin", 0, b"edit")
    assert mnt.status()["modified"] == ["step"]
    assert files.names(source.parent) == [source.name]
    mnt.crash()

    stfs.run("status", "-o", option, source, code=5)
    stfs.run("commit", "-o", option, source)
    model.patch("step", 0, b"edit")
    assert reference.load(source) == model


def test_stage_in_a_used_folder_spares_what_was_there(stfs, source, tmp_path):
    stage = tmp_path / "stage"
    stage.mkdir()
    theirs = ["1", "data", "notes.txt"]
    for name in theirs:
        (stage / name).write_text("theirs")
    # Refusing the folder is as safe as sharing it.
    script = (
        'if stfs "$1" "$2" -o stage=stage; then echo edit 1<>"$2"/step.bin; stfs umount "$2"; fi'
    )
    stfs.sh(script, source, stfs.mountpoint())
    assert {path.name: path.read_text() for path in stage.iterdir()} == dict.fromkeys(
        theirs, "theirs"
    )


def test_backup_keeps_the_replaced_file(stfs, model, source):
    original, backup = source.read_bytes(), source.with_name(f"{source.name}.bak")
    stfs.mount(source, "backup").umount()
    assert not backup.exists()

    mnt = stfs.mount(source, "backup")
    mnt.sh("rm step.*")
    mnt.umount()
    del model["step"]
    assert backup.read_bytes() == original
    assert reference.load(source) == model

    mnt = stfs.mount(source, "backup")
    mnt.sh("rm embed.weight.*")
    mnt.umount()
    assert reference.load(backup) == model
    assert source.with_name(f"{backup.name}.1").read_bytes() == original
