"""Two model folders that share files by symlinks, and so find one stage."""

import itertools
import json
import re
import shutil

import pytest

from support import files, history, reference, shards
from support.kills import commit_until_killed

CONFIG = '{"dtype": "float32"}'
SINGLE = "model.safetensors"
SHARING = "-oaccept=sharing"


def make_pair(folder, is_sharded):
    """`base` has the weights, and `linked` has symlinks to them and a config of its own."""
    base, linked = folder / "base", folder / "linked"
    base.mkdir(parents=True)
    linked.mkdir()
    if is_sharded:
        shards.write(base, shards.sample())
    else:
        shards.merged(shards.sample()).write(base / SINGLE)
    for name in files.names(base):
        (linked / name).symlink_to(f"../base/{name}")
    for home in (base, linked):
        (home / "config.json").write_text(CONFIG)
    return base, linked


def load(folder):
    return reference.load(folder / SINGLE) if (folder / SINGLE).exists() else shards.load(folder)


def dtype_of(folder):
    return json.loads((folder / "config.json").read_text())["dtype"]


@pytest.mark.parametrize("is_sharded", [False, True])
@pytest.mark.parametrize("edited", ["base", "linked"])
@pytest.mark.slow
def test_either_name_recovers_a_commit(stfs, folder, is_sharded, edited):
    for number in itertools.count(1):
        base, linked = make_pair(folder / str(number), is_sharded)
        own, other = (base, linked) if edited == "base" else (linked, base)
        old = load(base)
        stfs.run("cast", own, "F16")
        was_killed = commit_until_killed(stfs, own, "/^rename", number, options=[SHARING])
        stfs.run("status", other, code=(0, 5))
        assert (load(base) == old) == (dtype_of(own) == "float32")
        stfs.run("commit", own, SHARING)
        assert load(base) == load(linked) != old
        assert (dtype_of(own), dtype_of(other)) == ("float16", "float32")
        assert files.names(base) == files.names(linked)
        if not was_killed:
            break
    assert number > 3


def cut_off_in_the_switch(stfs, base, linked):
    stfs.run("cast", linked, "F16")
    for number in itertools.count(1):
        assert commit_until_killed(stfs, linked, "/^rename", number, options=[SHARING])
        if (base / SINGLE).is_symlink():
            return
        stfs.run("status", linked, code=5)


def test_a_moved_pair_is_recovered_by_either_name(stfs, folder):
    cut_off_in_the_switch(stfs, *make_pair(folder / "here", False))
    there = (folder / "here").rename(folder / "there")
    stfs.run("status", there / "base", code=5)
    assert load(there / "base") == shards.merged(shards.sample())
    stfs.run("commit", there / "linked", SHARING)
    assert load(there / "base")["norm.weight"].dtype == "F16"


def test_nothing_is_swept_away_when_the_link_is_gone(stfs, folder):
    base, linked = make_pair(folder, False)
    cut_off_in_the_switch(stfs, base, linked)
    (linked / SINGLE).unlink()
    assert "the model in models/linked" in stfs.run("status", base, code=5).output
    assert load(base) == shards.merged(shards.sample())


@pytest.mark.slow
def test_a_copied_pair_finishes_its_own_commit_in_place(stfs, folder):
    for number in itertools.count(1):
        _, linked = make_pair(folder / str(number), False)
        stfs.run("set", linked, "norm.weight", "norm.weight@::-1")
        was_killed = commit_until_killed(
            stfs, linked, "fsync", number, options=["-oinplace", SHARING]
        )
        before = (linked / SINGLE).read_bytes()
        stfs.sh('cp -a "$1" "$1-copy"', linked.parent)
        stfs.run("check", folder / f"{number}-copy/linked")
        assert load(folder / f"{number}-copy/base")["norm.weight"]
        assert (linked / SINGLE).read_bytes() == before
        if not was_killed:
            break
    assert number > 3


def test_companions_never_go_to_a_third_folder(stfs, folder):
    _, linked = make_pair(folder, False)
    third = shutil.copytree(linked, folder / "third", symlinks=True)
    stfs.run("cast", linked, "F16")
    linked.rename(folder / "renamed")
    assert "which is gone" in stfs.run("commit", third, code=5).output
    (folder / "renamed").rename(linked)
    stfs.run("commit", linked, SHARING)
    assert (dtype_of(third), dtype_of(linked)) == ("float32", "float16")


def test_an_undone_edit_of_a_companion_stays_with_its_folder(stfs, folder):
    base, linked = make_pair(folder, False)
    stfs.run("rename", linked, "^norm", "scale")
    stfs.run("cast", linked, "F16")
    stfs.run("undo", linked)
    assert "that model's" in stfs.run("redo", base, code=5).output


def test_a_shared_index_does_not_lead_edits_to_other_shards(stfs, folder):
    base, _ = make_pair(folder, True)
    copy = shutil.copytree(base, folder / "copy")
    (copy / shards.INDEX).unlink()
    (copy / shards.INDEX).symlink_to(base / shards.INDEX)
    stfs.run("set", copy, "norm.weight", "norm.weight@::-1")
    assert "that model's" in stfs.run("commit", base, code=5).output
    stfs.run("commit", copy)
    assert load(base) == shards.merged(shards.sample()) != load(copy)


@pytest.mark.parametrize("command", ["commit", "discard"])
def test_companions_stay_with_their_folder(stfs, folder, command):
    base, linked = make_pair(folder, False)
    stfs.run("cast", linked, "F16")
    assert "that model's" in stfs.run(command, base, code=5).output
    stfs.run("commit", linked, SHARING)
    assert (dtype_of(base), dtype_of(linked)) == ("float32", "float16")


def test_weights_go_on_under_either_name(stfs, folder):
    base, linked = make_pair(folder, False)
    stfs.run("rename", linked, "^norm", "scale")
    stfs.run("cast", base, "F16")
    stfs.run("commit", linked, code=5)
    stfs.run("commit", base)
    assert load(linked)["scale.weight"].dtype == "F16"
    assert (dtype_of(base), dtype_of(linked)) == ("float16", "float32")


def test_edits_through_a_link_that_is_gone_can_be_dropped(stfs, folder):
    base, linked = make_pair(folder, False)
    stfs.run("cast", linked, "F16")
    shutil.rmtree(linked)
    assert "which is gone" in stfs.run("commit", base, code=5).output
    stfs.run("discard", base)
    stfs.run("status", base)


@pytest.mark.parametrize(("has_own_shard", "code"), [(True, 5), (False, 0)])
def test_a_linked_index_must_fit_both_models(stfs, folder, has_own_shard, code):
    base, linked = make_pair(folder, True)
    if has_own_shard:
        (linked / shards.name(3)).unlink()
        shutil.copy(base / shards.name(3), linked)
    stfs.run("rename", linked, "^", "new.")
    stfs.run("commit", linked, SHARING, code=code)
    assert load(base) == load(linked)


def test_the_middle_of_a_chain_of_links_stays(stfs, folder):
    base, _ = make_pair(folder, False)
    (base / "b.json").symlink_to("config.json")
    (base / "a.json").symlink_to("b.json")
    mnt = stfs.mount(base)
    mnt.sh("rm .as/model/b.json")
    assert "a.json is a symlink to it" in mnt.umount(code=5).output


def test_storage_that_has_only_hard_links(stfs, folder):
    base, _ = make_pair(folder, True)
    stfs.run("cast", base, "F16")
    assert not commit_until_killed(stfs, base, "reboot", 1, "-einject=/^symlink(at)?$:error=EPERM")
    assert (load(base)["norm.weight"].dtype, dtype_of(base)) == ("F16", "float16")


@pytest.mark.parametrize("is_sharded", [False, True])
@pytest.mark.parametrize("command", [["cast", "F16"], ["commit"], ["discard"], ["undo"]])
def test_a_command_never_reaches_the_mount_of_the_other_folder(stfs, folder, is_sharded, command):
    base, linked = make_pair(folder, is_sharded)
    mnt = stfs.mount(base)
    mnt.sh("rm norm.weight.*")
    before = history.state(mnt)
    assert "which is mounted" in stfs.run(command[0], linked, *command[1:], code=5).output
    assert history.state(mnt) == before
    assert load(base) == shards.merged(shards.sample())


@pytest.mark.parametrize("name", ["alias", f"linked/{SINGLE}"])
def test_another_name_of_the_same_model_reaches_its_mount(stfs, folder, name):
    base, _ = make_pair(folder, False)
    (folder / "alias").symlink_to("base")
    mnt = stfs.mount(base)
    stfs.run("rename", folder / name, "^norm", "scale")
    assert "scale.weight" in mnt.read().tensors


def test_an_index_that_others_share_is_warned_of(stfs, folder):
    _, linked = make_pair(folder, True)
    mnt = stfs.mount(linked)
    for name in shards.sample()[shards.name(3)].tensors:
        mnt.sh(f"rm {name}.*")
    assert [warning["path"] for warning in mnt.status()["warnings"]].count(shards.INDEX) == 1


@pytest.mark.parametrize("shared", ["tokenizer.json", "other.safetensors"])
def test_recovery_leaves_the_hidden_files_of_another_model(stfs, folder, shared):
    base, tuned = folder / "base", folder / "tuned"
    old = shards.merged(shards.sample())
    for home in (base, tuned):
        home.mkdir()
    for path in (base / SINGLE, base / shared):
        old.write(path)
    if shared == "tokenizer.json":
        old.write(tuned / SINGLE)
    (tuned / (shared if shared == "tokenizer.json" else SINGLE)).symlink_to(base / shared)
    for home in (base, tuned):
        stfs.run("rename", home / SINGLE, "^norm", "scale")
    assert commit_until_killed(stfs, base / SINGLE, "/^rename", 2, options=["-obackup"])
    stfs.run("commit", tuned / SINGLE)
    stfs.run("status", base / SINGLE)
    assert reference.load(base / f"{SINGLE}.bak") == old


def test_an_output_tells_of_a_config_that_was_edited_in_the_other_folder(stfs, folder):
    base, linked = make_pair(folder, False)
    (linked / "config.json").write_text('{"dtype": "float32", "rope": 8}')
    output = f"-ooutput={folder / 'out'}"
    stfs.run("cast", base, "F16", output)
    assert "linked/config.json was changed" in stfs.run("commit", linked, output, code=5).output


@pytest.mark.parametrize("is_sharded", [False, True])
@pytest.mark.slow
def test_the_advice_mends_a_commit_whose_folder_is_gone(stfs, folder, is_sharded):
    outcomes = set()
    for number in itertools.count(1):
        base, linked = make_pair(folder / str(number), is_sharded)
        stfs.run("cast", linked, "F16")
        if not commit_until_killed(stfs, linked, "/^rename", number, options=[SHARING]):
            break
        shutil.rmtree(linked)
        checked = stfs.run("check", base, code=(0, 3))
        renames = re.findall(r"(\.stfs-\S+) to ([^\s,]+)", checked.output)
        assert bool(renames) == bool(checked.returncode)
        for hidden, name in renames:
            (base / hidden).rename(base / name)
        (dtype,) = {tensor.dtype for tensor in load(base).tensors.values()}
        stfs.run("check", base)
        outcomes.add((dtype, bool(renames)))
    assert ("F32", True) in outcomes
    assert ("F16", True) in outcomes or not is_sharded
