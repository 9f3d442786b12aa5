"""A model's folder that is moved or copied while it has edits, or a commit that was cut off."""

import itertools
import re

import pytest

from support import reference, shards
from support.kills import commit_until_killed

SINGLE = "model.safetensors"


@pytest.fixture
def home(folder, model):
    (folder / "home").mkdir()
    return model.write(folder / "home" / SINGLE).parent


def rename_step(model):
    model["count"] = model.tensors.pop("step")


def test_a_copy_of_hard_links_has_its_own_edits(stfs, folder, home, model):
    stfs.run("rename", home, "^step", "count")
    stfs.sh("cp -al home copy", cwd=folder)
    stfs.run("cast", folder / "copy", "F8_E4M3")
    for each in (folder / "copy", home):
        stfs.run("commit", each, "-oaccept=values")
    rename_step(model)
    assert reference.load(home / SINGLE) == model
    assert reference.load(folder / "copy" / SINGLE)["embed.weight"].dtype == "F8_E4M3"


def test_a_mount_adds_no_edits_to_a_copy_of_hard_links(stfs, folder, home, model):
    mnt = stfs.mount(home)
    stfs.run("rename", mnt, "^step", "count")
    stfs.sh("cp -al home copy", cwd=folder)
    mnt.sh("rm embed.weight.*")
    mnt.crash()
    for each in (folder / "copy", home):
        stfs.run("commit", each)
    rename_step(model)
    assert reference.load(folder / "copy" / SINGLE) == model
    del model["embed.weight"]
    assert reference.load(home / SINGLE) == model


@pytest.mark.parametrize("way_out", ["move back", "commit there"])
def test_the_advice_for_a_moved_folder_works(stfs, folder, home, model, way_out):
    mnt = stfs.mount(home)
    mnt.sh("printf edit | dd of=embed.weight.bin conv=notrunc status=none")
    moved = home.rename(folder / "moved")
    assert "move it back" in mnt.umount(code=5).output
    if way_out == "move back":
        moved = moved.rename(home)
        mnt.umount()
    else:
        mnt.end_by("fusermount3")
        stfs.run("commit", moved)
    model.patch("embed.weight", 0, b"edit")
    assert reference.load(moved / SINGLE) == model


def test_no_edit_goes_to_a_copy_that_took_the_name(stfs, folder, home, model):
    mnt = stfs.mount(home)
    stfs.run("rename", mnt, "^step", "count")
    stfs.sh("mv home moved; cp -a moved home", cwd=folder)
    with pytest.raises(OSError, match="Stale"):
        (mnt / "embed.weight.bin").write_bytes(b"edit")
    mnt.end_by("fusermount3")
    rename_step(model)
    for each in (home, folder / "moved"):
        stfs.run("commit", each)
        assert reference.load(each / SINGLE) == model


def test_a_stage_elsewhere_is_named_after_a_move(stfs, folder, home, model):
    (folder / "stages").mkdir()
    stfs.run("rename", home, "^step", "count", "-o", f"stage={folder}/stages")
    moved = home.rename(folder / "moved")
    said = stfs.run("commit", moved, "-o", f"stage={folder}/stages").stderr
    stfs.run("commit", moved, "-o", re.search(r"give -o (\S+)", said)[1])
    rename_step(model)
    assert reference.load(moved / SINGLE) == model


def test_a_backup_outlasts_a_commit_that_knows_nothing_of_it(stfs, folder, home, model):
    (folder / "stages").mkdir()
    option = f"-ostage={folder}/stages"
    stfs.run("rename", home, "^step", "count", option)
    assert commit_until_killed(stfs, home, "/^rename", 2, options=[option, "-obackup"])
    stfs.run("rename", home, "^count", "number")
    backup = re.search(r"(\S+) is the backup", stfs.run("commit", home).stderr)[1]
    assert reference.load(stfs.root / backup) == model


def test_a_copy_that_followed_the_symlinks_of_a_commit_can_be_taken_out(stfs, folder):
    (folder / "home").mkdir()
    home = shards.write(folder / "home", shards.sample()).parent
    stfs.run("cast", home, "F16")
    for number in itertools.count(1):
        assert commit_until_killed(stfs, home, "/^rename", number)
        if (home / shards.INDEX).is_symlink():
            break
        stfs.run("status", home, code=5)
    stfs.sh("cp -aL home copy", cwd=folder)
    assert "`stfs convert`" in stfs.run("status", folder / "copy", code=5).output
    stfs.run("convert", folder / "copy", folder / "out")
    assert shards.load(folder / "out") == shards.merged(shards.sample())


def test_a_second_write_does_not_reach_a_copy_of_hard_links(stfs, folder, home, model):
    mnt = stfs.mount(home)
    script = 'printf one 1<>"$1"; sleep 0.2; cp -al home copy; printf two 1<>"$1"'
    stfs.sh(script, mnt / "embed.weight.bin", cwd=folder)
    mnt.umount("--discard")
    stfs.run("commit", folder / "copy")
    model.patch("embed.weight", 0, b"one")
    assert reference.load(folder / "copy" / SINGLE) == model


def test_a_discard_reaches_a_folder_that_has_moved(stfs, folder, home):
    mnt = stfs.mount(home)
    mnt.sh("printf edit 1<>embed.weight.bin")
    moved = home.rename(folder / "moved")
    mnt.umount("--discard")
    assert "nothing is staged" in stfs.run("status", moved).output
    assert [path.name for path in moved.iterdir()] == [SINGLE]
