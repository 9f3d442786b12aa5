"""Several mounts of one source, each with its own output."""

import pytest

from support import files, reference, shards


@pytest.fixture
def one(stfs, source, tmp_path):
    return stfs.mount(source, f"output={tmp_path}/one.safetensors")


@pytest.fixture
def two(stfs, source, tmp_path):
    return stfs.mount(source, f"output={tmp_path}/two.safetensors")


def test_each_mount_saves_its_own_edits(model, source, one, two, tmp_path):
    untouched = files.identity(source)
    for mnt, edit in ((one, "one"), (two, "two")):
        mnt.sh(f"printf {edit} 1<>step.bin")
    for mnt, edit in ((one, "one"), (two, "two")):
        mnt.umount()
        model.patch("step", 0, edit.encode())
        assert reference.load(tmp_path / f"{edit}.safetensors") == model
    assert files.identity(source) == untouched


def test_an_output_has_one_mount(stfs, source, one, tmp_path):
    assert stfs.refusal(source, f"output={tmp_path}/one.safetensors").code == 4


def test_the_source_stands_for_the_mount_that_its_options_name(stfs, source, one, two):
    said = stfs.run("rename", source, "^step", "x", code=2).stderr
    assert str(one.path) in said
    assert str(two.path) in said
    stfs.run("commit", source, code=2)
    stfs.run("rename", source, "^step", "x", "-ooutput=one.safetensors")
    stfs.run("rename", source, "^step", "y", "-ooutput=three.safetensors")
    stfs.run("commit", source, "-ooutput=three.safetensors")
    assert one.status()["renamed"] == [{"from": "step", "to": "x"}]
    assert two.is_unedited()
    assert "y" in reference.load(stfs.root / "three.safetensors").tensors


def test_the_source_alone_stands_for_the_edits_that_go_over_it(stfs, source, one):
    plain = stfs.mount(source)
    stfs.run("rename", source, "^step", "x")
    assert plain.status()["renamed"]
    plain.crash()
    stfs.run("discard", source)
    assert not files.stage_of(source).exists()
    assert one.is_unedited()


def test_a_mount_without_edits_holds_a_commit_until_it_has_saved(stfs, model, source, one):
    plain = stfs.mount(source)
    plain.sh("rm step.*")
    assert "accept=sharing" in plain.commit(code=5).output
    one.commit()
    plain.umount()
    assert reference.load(stfs.root / "one.safetensors") == model
    del model["step"]
    assert reference.load(source) == model


def test_a_mount_of_the_set_holds_the_commit_of_a_shard(stfs, folder):
    shards.write(folder, shards.sample())
    shard = folder / shards.name(2)
    stfs.run("set", shard, "layers.2.bias", "layers.2.weight")
    mnt = stfs.mount(folder, "output=" + str(stfs.root / "out"))
    assert "accept=sharing" in stfs.run("commit", shard, code=5).output
    mnt.umount("--discard")
    stfs.run("commit", shard)


def test_a_commit_in_place_changes_no_byte_under_another_mount(stfs, model, source, one):
    plain = stfs.mount(source, "inplace,accept=sharing")
    plain.sh("printf edit 1<>step.bin")
    assert "not committing in place" in plain.umount().output
    assert one.read() == model
    one.umount()
    assert reference.load(stfs.root / "one.safetensors") == model


def test_an_unmount_to_an_output_promises_no_further_edits(mnt, tmp_path):
    assert "further edits" in mnt.commit(f"-ooutput={tmp_path}/a").output
    assert "further edits" not in mnt.umount(f"-ooutput={tmp_path}/b").output
