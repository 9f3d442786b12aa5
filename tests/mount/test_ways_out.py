"""Edits and scratch files stay reachable when a commit, a discard or the source goes wrong."""

import os

from support import reference


def edit_step(mnt, model):
    mnt.sh("printf 12345678 > step.bin")
    model.patch("step", 0, b"12345678")
    mnt.status()


def test_discarding_an_unreadable_stage_keeps_its_scratch_files(stfs, source, model, mnt):
    mnt.sh("mv layers.0.bias.bin only-copy")
    mnt.commit()
    mnt.sh("printf 12345678 > step.bin")
    mnt.crash()
    os.utime(source, (1, 1))
    assert "unsaved" in stfs.run("discard", source).output
    kept = source.parent / "model.safetensors.unsaved" / "stage"
    assert model["layers.0.bias"].data in [path.read_bytes() for path in kept.iterdir()]
    stfs.run("status", source)


def test_refused_partial_discard_removes_nothing(stfs, source):
    mnt = stfs.mount(source, "tree")
    mnt.sh("mv layers blocks; echo note > layers")
    before = mnt.status()
    assert "layers" in stfs.run("discard", mnt, "layers.*", code=5).output
    assert mnt.status() == before


def test_typed_tie_does_not_displace_a_scratch_file(stfs, source):
    mnt = stfs.mount(source, "tree")
    mnt.sh("""echo precious > head; echo '{"head.weight": "step"}' > __metadata__.json""")
    assert "head" in mnt.commit(code=5).output
    assert (mnt / "head").read_text() == "precious\n"


def test_tensor_file_does_not_displace_a_folder(mnt):
    mnt.sh("rm step.json; mkdir step.json; echo precious > step.json/note")
    assert "step.json" in mnt.umount(code=5).output
    assert (mnt / "step.json/note").read_text() == "precious\n"


def test_edits_to_a_touched_source_can_be_saved_elsewhere(stfs, source, folder, model, mnt):
    edit_step(mnt, model)
    os.utime(source, (1, 1))
    assert mnt.end_by("fusermount3") == 5
    output = f"output={folder}/saved.safetensors"
    assert "--force" in stfs.run("commit", source, "-o", output, code=5).output
    stfs.run("commit", "--force", source, "-o", output)
    assert reference.load(folder / "saved.safetensors") == model


def test_edits_whose_output_appeared_can_go_elsewhere(stfs, source, folder, model):
    first, second = folder / "first.safetensors", folder / "second.safetensors"
    mnt = stfs.mount(source, f"output={first}")
    edit_step(mnt, model)
    first.write_text("someone else's")
    assert mnt.end_by("fusermount3") == 5
    assert "stage=" in stfs.run("commit", source, "-o", f"output={first}", code=5).output
    stfs.run("commit", source, "-o", f"output={second}", code=5)
    assert not second.exists()
    stfs.run("commit", source, "-o", f"stage={folder}/.first.safetensors.stfs,output={second}")
    assert reference.load(second) == model
    assert first.read_text() == "someone else's"


def test_edits_after_saving_to_a_folder_belong_to_that_folder(stfs, folder, model, mnt):
    mnt.commit("-o", f"output={folder}/copy")
    edit_step(mnt, model)
    mnt.crash()
    assert "step" in stfs.run("status", folder / "copy", code=5).stdout
    stfs.run("commit", folder / "copy")
    assert reference.load(folder / "copy/model.safetensors") == model


def test_a_second_model_in_an_output_folder_has_no_part_in_its_edits(stfs, folder, model, mnt):
    mnt.commit("-o", f"output={folder}/copy")
    lora = model.write(folder / "copy/lora.safetensors")
    edit_step(mnt, model)
    mnt.crash()
    stfs.run("status", lora)
    stfs.run("discard", lora)
    stfs.run("commit", folder / "copy/model.safetensors")
    assert reference.load(folder / "copy/model.safetensors") == model


def test_an_output_that_other_edits_wait_for_is_refused(stfs, source, folder, model):
    output = f"output={folder}/taken.safetensors"
    first = stfs.mount(source, output)
    edit_step(first, model)
    first.crash()
    second = stfs.mount(source)
    second.sh("rm embed.weight.*")
    assert "other edits" in second.commit("-o", output, code=5).output
    second.umount("--discard")
    stfs.run("commit", source, "-o", output)
    assert reference.load(folder / "taken.safetensors") == model
