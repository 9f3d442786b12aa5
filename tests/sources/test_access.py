"""Nothing that stfs writes is more public than the model that it comes from."""

import os
import stat

import pytest

from support import shards

OTHER_GROUP = 4321


def write_everything(stfs, source):
    """Makes each kind of output, and returns the status of each of their files and folders."""
    script = """umask 022; mkdir results; cd results
        stfs convert "$1" one.safetensors; stfs convert "$1" folder -o shard_size=40
        stfs unpack "$1" unpacked; stfs unpack "$1" tree -o tree
        stfs pack unpacked packed.safetensors; stfs pack tree repacked -o tree"""
    stfs.sh(script, source)
    return [path.lstat() for path in (stfs.root / "results").rglob("*")]


def modes(statuses):
    return {stat.S_IMODE(status.st_mode) for status in statuses}


@pytest.mark.parametrize(
    ("mode", "expected"),
    [(0o400, {0o600, 0o700}), (0o640, {0o640, 0o750}), (0o644, {0o644, 0o755})],
)
def test_outputs_follow_the_file(stfs, source, mode, expected):
    source.chmod(mode)
    assert modes(write_everything(stfs, source)) == expected


@pytest.mark.parametrize("private", [".", shards.name(3)])
def test_outputs_follow_the_most_private_part(stfs, sharded, private):
    (sharded / private).chmod(0o700)
    assert modes(write_everything(stfs, sharded)) == {0o600, 0o700}


def test_chmod_under_a_mount_counts(stfs, source, mnt):
    source.chmod(0o600)
    stfs.run("commit", mnt, "-o", "output=out.safetensors")
    assert modes([(stfs.root / "out.safetensors").stat()]) == {0o600}


def test_private_subfolder_stays_private(stfs, source, folder):
    (folder / "additional_chat_templates").mkdir(0o700)
    stfs.run("convert", folder, "out")
    assert modes([(stfs.root / "out" / "additional_chat_templates").stat()]) == {0o700}


@pytest.mark.root
def test_group_bits_are_for_the_sources_group(stfs, source):
    os.chown(source, -1, OTHER_GROUP)
    source.chmod(0o640)
    written = write_everything(stfs, source)
    assert modes(written) == {0o640, 0o750}
    assert {status.st_gid for status in written} == {OTHER_GROUP}


@pytest.mark.parametrize(("mode", "entry"), [(0o600, "u:4321:r"), (0o644, "u:4321:-")])
def test_acl_does_not_turn_into_access_for_more(stfs, source, mode, entry):
    source.chmod(mode)
    stfs.sh('setfacl -m "$1" "$2"', entry, source)
    assert modes(write_everything(stfs, source)) == {0o600, 0o700}
