"""What a commit does to the shards of a model."""

import json
import os
import random
import signal
import threading
import time

import pytest

from support import files, reference, shards
from support.models import KIB, Model, Tensor
from support.shards import INDEX

FIRST, SECOND, THIRD = map(shards.name, (1, 2, 3))
NEW = Tensor.random("F16", [3], seed="new")


@pytest.fixture
def mnt(stfs, sharded):
    return stfs.mount(sharded)


def save(mnt, folder):
    """Unmounts, and returns the names that this added, removed or rewrote, but for the stage."""
    before = shards.identities(folder)
    mnt.umount()
    assert not files.stage_of(folder / INDEX).exists()
    return shards.changed_since(before, folder) - {files.stage_of(folder / INDEX).name}


def test_same_size_edit_rewrites_one_shard_and_not_the_index(mnt, sharded, parts):
    files.write_at(mnt / "layers.2.bias.bin", 4, b"edit")
    assert save(mnt, sharded) == {SECOND}
    parts[SECOND].patch("layers.2.bias", 4, b"edit")
    assert shards.load_parts(sharded) == parts


def test_edits_in_two_shards_leave_the_third_and_the_index_text(mnt, sharded, parts):
    text = (sharded / INDEX).read_bytes()
    for shard, name in ((FIRST, "embed.weight"), (THIRD, "norm.weight")):
        files.write_at(mnt / f"{name}.bin", 0, b"edit")
        parts[shard].patch(name, 0, b"edit")
    assert save(mnt, sharded) - {INDEX} == {FIRST, THIRD}
    assert shards.load_parts(sharded) == parts
    assert (sharded / INDEX).read_bytes() == text


def test_renamed_tensor_stays_in_its_shard(mnt, sharded, parts):
    mnt.sh("mv norm.weight.bin a.bin; mv norm.weight.json a.json")
    assert save(mnt, sharded) == {THIRD, INDEX}
    parts[THIRD].rename("norm.weight", "a")
    assert shards.load_parts(sharded) == parts


def test_swapping_names_across_shards(mnt, sharded, parts):
    mnt.sh("mv norm.weight.bin t; mv embed.weight.bin norm.weight.bin; mv t embed.weight.bin")
    assert SECOND not in save(mnt, sharded)
    model = shards.merged(parts)
    model["norm.weight"], model["embed.weight"] = model["embed.weight"], model["norm.weight"]
    assert shards.load(sharded) == model


@pytest.mark.parametrize(
    ("name", "shard"),
    [
        ("a", FIRST),
        ("layers.1.z", FIRST),
        ("layers.2.a", SECOND),
        ("layers.2.weight.scale", SECOND),
        ("layers.10.bias", THIRD),
        ("z", THIRD),
    ],
)
def test_new_tensor_joins_its_neighbours_by_name(mnt, sharded, parts, name, shard):
    mnt.write(name, NEW)
    assert save(mnt, sharded) == {shard, INDEX}
    parts[shard][name] = NEW
    assert shards.load_parts(sharded) == parts


def test_emptied_shard_is_removed(mnt, sharded, parts):
    mnt.sh("rm layers.2.*")
    assert save(mnt, sharded) == {SECOND, INDEX}
    del parts[SECOND]
    assert shards.load_parts(sharded) == parts
    assert files.names(sharded) == [FIRST, THIRD, INDEX]


def test_replacing_every_tensor(mnt, sharded):
    mnt.sh("rm embed.* layers.* norm.*")
    mnt.write("only", NEW)
    mnt.umount()
    assert shards.load(sharded) == Model({"only": NEW}, {"format": "pt"})
    assert len(files.names(sharded)) == 2


def test_mount_goes_on_after_a_commit(mnt, sharded, parts):
    mnt.sh("rm layers.2.* embed.*")
    mnt.commit()
    del parts[SECOND], parts[FIRST]["embed.weight"]
    assert mnt.read() == shards.load(sharded) == shards.merged(parts)
    mnt.write("z", NEW)
    assert save(mnt, sharded) == {THIRD, INDEX}
    parts[THIRD]["z"] = NEW
    assert shards.load_parts(sharded) == parts


def test_backup_keeps_each_replaced_file(stfs, sharded):
    old = {name: (sharded / name).read_bytes() for name in (FIRST, SECOND, INDEX)}
    mnt = stfs.mount(sharded, "backup")
    mnt.sh("rm layers.2.* embed.*")
    mnt.umount()
    assert {path.stem: path.read_bytes() for path in sharded.glob("*.bak")} == old


def test_modes_of_shards_and_index_stay(stfs, sharded):
    modes = {FIRST: 0o600, THIRD: 0o664, INDEX: 0o640}
    for name, mode in modes.items():
        (sharded / name).chmod(mode)
    mnt = stfs.mount(sharded)
    mnt.sh("rm norm.* embed.*")
    mnt.umount()
    assert {name: (sharded / name).stat().st_mode & 0o777 for name in modes} == modes


@pytest.mark.parametrize("name", [SECOND, INDEX])
def test_no_commit_after_someone_replaced_any_file(mnt, sharded, parts, name):
    mnt.sh("rm norm.*")
    (sharded / "incoming").write_bytes((sharded / name).read_bytes())
    os.rename(sharded / "incoming", sharded / name)
    assert name in mnt.umount(code=5).output
    assert shards.load_parts(sharded) == parts


def test_metadata_shows_what_all_shards_share_and_edits_reach_all(stfs, folder, parts):
    for shard, part in parts.items():
        part.metadata |= {"shard": shard, "dropped": "x", "changed": "old"}
    parts[SECOND].metadata["own"] = "mine"
    mnt = stfs.mount(shards.write(folder, parts))
    assert mnt.read().metadata == {"format": "pt", "dropped": "x", "changed": "old"}

    (mnt / "__metadata__.json").write_text(json.dumps({"format": "pt", "changed": "new", "a": "b"}))
    mnt.umount()
    for part in parts.values():
        del part.metadata["dropped"]
        part.metadata |= {"changed": "new", "a": "b"}
    assert shards.load_parts(folder) == parts


def test_setting_a_key_that_shards_disagree_on_rewrites_those_that_differ(stfs, folder, parts):
    parts[FIRST].metadata["note"], parts[SECOND].metadata["note"] = "right", "wrong"
    mnt = stfs.mount(shards.write(folder, parts))
    (mnt / "__metadata__.json").write_text('{"format": "pt", "note": "right"}')
    assert FIRST not in save(mnt, folder)
    assert shards.load(folder).metadata == {"format": "pt", "note": "right"}


def test_tie_across_shards(mnt, stfs, sharded):
    mnt.sh("ln -s embed.weight.bin z.bin")
    mnt.umount()
    assert reference.load(sharded / THIRD).metadata["z"] == "embed.weight"
    assert os.readlink(stfs.mount(sharded) / "z.bin") == "embed.weight.bin"


def stage_a_rotation(mnt, model):
    """Returns the new model. Replaying these edits on top of it would give yet another."""
    mnt.sh("mv a.bin t; mv b.bin a.bin; mv c.bin b.bin; mv t c.bin")
    return Model({"a": model["b"], "b": model["c"], "c": model["a"]})


@pytest.mark.parametrize("seed", range(2))
def test_kill_while_committing_leaves_old_or_new_and_loses_nothing(stfs, folder, seed):
    generator = random.Random(seed)
    parts = {
        shards.name(number): Model({name: Tensor.random("U8", [64 * KIB], seed=name)})
        for number, name in enumerate("abc", 1)
    }
    mnt = stfs.mount(shards.write(folder, parts))

    # A first, whole commit shows over what span to spread the kills.
    old = stage_a_rotation(mnt, shards.merged(parts))
    started = time.monotonic()
    mnt.commit()
    span = time.monotonic() - started

    for _ in range(10):
        new = stage_a_rotation(mnt, old)
        mnt.daemon.killed_on_purpose = True
        timer = threading.Timer(generator.uniform(0, span), mnt.daemon.send, [signal.SIGKILL])
        timer.start()
        succeeded = mnt.commit(code=(0, 4, 5)).returncode == 0
        timer.join()
        mnt.crash()
        assert shards.load(folder) in ([new] if succeeded else [old, new])

        mnt = stfs.mount(folder)
        assert mnt.read() == new
        mnt.commit()
        assert shards.load(folder) == new
        old = new

    mnt.umount()
    assert files.names(folder) == [*parts, INDEX]
