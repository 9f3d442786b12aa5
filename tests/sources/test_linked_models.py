"""Two model folders that share files by symlinks, and so find one stage."""

import itertools
import json
import shutil

import pytest

from support import files, reference, shards
from support.kills import commit_until_killed

CONFIG = '{"dtype": "float32"}'
SINGLE = "model.safetensors"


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
def test_either_name_recovers_a_commit(stfs, folder, is_sharded, edited):
    for number in itertools.count(1):
        base, linked = make_pair(folder / str(number), is_sharded)
        own, other = (base, linked) if edited == "base" else (linked, base)
        old = load(base)
        stfs.run("cast", own, "F16")
        was_killed = commit_until_killed(stfs, own, "/^rename", number)
        stfs.run("status", other, code=(0, 5))
        assert (load(base) == old) == (dtype_of(own) == "float32")
        stfs.run("commit", own)
        assert load(base) == load(linked) != old
        assert (dtype_of(own), dtype_of(other)) == ("float16", "float32")
        assert files.names(base) == files.names(linked)
        if not was_killed:
            break
    assert number > 3


def test_a_moved_pair_is_not_recovered_by_the_wrong_name(stfs, folder):
    base, linked = make_pair(folder / "here", False)
    old = load(base)
    stfs.run("cast", linked, "F16")
    for number in itertools.count(1):
        assert commit_until_killed(stfs, linked, "/^rename", number)
        if (base / SINGLE).is_symlink():
            break
        stfs.run("status", linked, code=5)
    there = (folder / "here").rename(folder / "there")
    assert "through a symlink" in stfs.run("status", there / "base", code=(4, 5)).output
    assert load(there / "base") == old
    stfs.run("commit", there / "linked")
    assert load(there / "base") != old


@pytest.mark.parametrize("command", ["commit", "discard"])
def test_companions_stay_with_their_folder(stfs, folder, command):
    base, linked = make_pair(folder, False)
    stfs.run("cast", linked, "F16")
    assert "that model's" in stfs.run(command, base, code=5).output
    stfs.run("commit", linked)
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
    stfs.run("commit", linked, code=code)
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
